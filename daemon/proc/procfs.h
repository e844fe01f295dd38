/* Readers of /proc. A task may vanish at any point, which gives -ENOENT or -ESRCH. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "maps/task_history.h"

struct proc_stat {
    int32_t parent_pid;
    bool dead;          /* it has begun to exit, or is a zombie */
    int64_t started_ns; /* CLOCK_BOOTTIME, rounded down to a clock tick */
    char comm[COMM_BYTES];
};

struct proc_ids {
    VEC(int32_t) all;
};

/* `scratch` is reused from call to call. */
int procfs_stat(int32_t pid, int32_t tid, struct buffer *scratch, struct proc_stat *ret);

/* Only the name. Unlike procfs_stat(), it does not wait for a process that is stuck in exec. */
int procfs_comm(int32_t tid, struct buffer *scratch, char ret[COMM_BYTES]);

/* The ordinary user who may ptrace a process. Both are UINT32_MAX if there is none. */
struct proc_owner {
    uint32_t uid, gid;
};

struct proc_status {
    int32_t pid; /* of the process that the thread belongs to */
    uint32_t uid, effective_uid;
    struct proc_owner owner;
    int32_t parent_pid;
    bool is_running;   /* or runnable */
    uint64_t switches; /* how often it has left a CPU */
};

/* Unlike the reading of stat and maps, this takes no lock that the task can hold for long. */
int procfs_status(int32_t tid, struct buffer *scratch, struct proc_status *ret);

struct proc_memory {
    uint64_t anonymous_bytes, file_bytes, swapped_bytes; /* shared memory counts as a file's */
};

/* Neither takes a lock of the process's. The first costs half as much, and leaves the swapped bytes
 * alone. A task without memory gives -ESRCH. */
int procfs_resident(int32_t tid, struct proc_memory *ret);
int procfs_memory(int32_t tid, struct buffer *scratch, struct proc_memory *ret);

/* Whether an ordinary user's thread has made itself undumpable. False if it has exited. */
bool procfs_is_undumpable(int32_t tid);

/* The path in the unified hierarchy, which lies in `scratch`; empty if there is none. */
const char *procfs_cgroup(int32_t pid, int32_t tid, struct buffer *scratch);

/* Replace the contents of `ids`. */
int procfs_processes(struct proc_ids *ids);
int procfs_threads(int32_t pid, struct proc_ids *ids);

/* Calls `visit` with a SIDEBAND_MAP for each executable mapping. `tid` must be a live thread, since
 * a main thread that has exited shows none. */
int procfs_mappings(int32_t pid, int32_t tid, struct buffer *scratch,
                    void (*visit)(void *context, const struct sideband_record *sideband),
                    void *context);

#define BOOT_ID_BYTES 40

int procfs_boot_id(char ret[BOOT_ID_BYTES], struct error *err);
