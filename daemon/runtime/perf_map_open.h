/* Where a process keeps its JIT map: in its own /tmp, under the id that it knows itself by. Every
 * call may wait for a file system. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"

struct jit_place {
    int32_t pid;
    int64_t alive_ns; /* an instant at which the process that is meant had that id */

    int proc_fd;
    int tmp_fd; /* as last seen, so that the map can be found just after the exit */
    int32_t own_pid;
    uint32_t uid, effective_uid; /* UINT32_MAX until they are known */
    uint32_t root_uid;           /* of its user namespace */
    const char *advice;          /* for its runtime; static, and NULL until it is asked for */
    int64_t started_ns;          /* CLOCK_MONOTONIC, and up to a clock tick early */
};

struct jit_place jit_place_of(int32_t pid, int64_t alive_ns);
void jit_place_close(struct jit_place *place);

/* An O_PATH descriptor for whatever has the map's name, or a negative errno: -ESRCH if the process
 * had gone before it was first looked at. No link leads out of the process's root. */
int jit_place_find(struct jit_place *place, struct stat *ret_status);

/* A jitdump file that the process has mapped. */
struct jit_dump_name {
    char *path; /* NULL if there is none */
    uint64_t inode;
};

/* As jit_place_find(), which must have been called, for that very file. No link is followed.
 * -ENOENT if it is another process's, as that of a parent is. */
int jit_place_find_dump(const struct jit_place *place, const struct jit_dump_name *name,
                        struct stat *ret_status);

/* NULL if the file that was found may name the process's code, and otherwise why not. */
const char *jit_place_refusal(const struct jit_place *place, const struct stat *status);

/* False once its id may be another process's. */
bool jit_place_is_alive(const struct jit_place *place);

/* How to make this process write a map. */
const char *jit_place_advice(struct jit_place *place);
