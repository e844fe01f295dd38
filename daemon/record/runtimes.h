/* The language runtimes of the recorded processes, and the readers that decode them: one for each
 * user. It belongs to the sample processor's thread, and never waits. */
#pragma once

#include "record/modules.h"
#include "runtime/runtime_open.h"
#include "runtime/runtime_reader.h"
#include "runtime/wire.h"

/* One process's, from when a file that may be it is mapped up to the next exec. */
struct runtime {
    size_t refs;
    uint64_t serial;
    int32_t pid;
    enum language language;
    struct mapping mapping; /* of its file; the module may be gone */
    uint64_t inode;

    struct runtime_opening *opening; /* or NULL, and then perhaps */
    struct user_reader *reader;
    uint32_t owner; /* who may read its memory, or UNKNOWN_USER if that is not open */
    int64_t checked_ns;

    bool is_settled;
    enum runtime_state state; /* once it is */
    bool has_probe;
    bool is_stale;       /* it has lost its reader through no fault of its own */
    const char *failure; /* static; why it has no reader, or NULL */
};

/* A reader's answer for one sample. */
struct runtime_answer {
    size_t refs;
    bool has_come;
    const char *failure;             /* static; why it has no entries, or NULL */
    VEC(struct stack_entry) entries; /* with modules in place of the ids of functions */
};

/* How the kernel is given a probe, or with NULL, has it taken away. */
struct probe_installer {
    void (*install)(int fd, int32_t pid, const struct probe *probe); /* NULL without BPF */
    int fd;
};

/* Set the first members, or leave them NULL to follow no runtime; the rest starts as zeroes. */
struct runtimes {
    struct io_pool *pool;
    void (*settled)(void *context); /* from any thread, when there is something to collect */
    void *context;
    struct probe_installer installer;
    bool is_off; /* each runtime is then only reported as missing */
    struct modules *modules;

    struct runtime_opener *opener;
    uint64_t last_serial;
    TABLE(struct {
        uint64_t key;
        struct runtime *runtime;
    }) all;
    VEC(struct runtime *) opening;
    VEC(struct user_reader *) readers;
    size_t unsettled;
    _Atomic int64_t cpu_ns, resident_bytes; /* of the readers, for any thread to read */
};

/* Every runtime must have been let go. */
void runtimes_free(struct runtimes *runtimes);

/* Begins to find out whether the mapping is of that language's runtime. */
struct runtime *runtimes_start(struct runtimes *runtimes, int32_t pid, int32_t tid,
                               const struct mapping *mapping, enum language language);

/* Both take NULL too. */
struct runtime *runtime_ref(struct runtime *runtime);
void runtime_unref(struct runtimes *runtimes, struct runtime *runtime);

/* Has one that was starting looked at again. */
void runtime_retry(struct runtime *runtime);

/* Whether its process has come to be another user's, and so should have that one's reader. */
bool runtime_has_moved(struct runtime *runtime, int64_t time_ns);

/* Returns where to add the rest of a REQUEST_SAMPLE, and a reference to its answer. NULL if the
 * runtime has no reader or that is too far behind, and then the answer says so. */
struct buffer *runtime_ask(struct runtime *runtime, struct runtime_answer **ret);
void runtime_answer_unref(struct runtime_answer *answer);

/* Takes what has been opened and answered. */
void runtimes_collect(struct runtimes *runtimes);

/* Sends what has been asked. Unless it `is_due`, as at each tick, a few wait for more. */
void runtimes_send(struct runtimes *runtimes, bool is_due);

/* Ends the readers that have had no process since `since_ns`, on the monotonic clock. */
void runtimes_end_idle(struct runtimes *runtimes, int64_t since_ns);

void runtimes_mark(const struct runtimes *runtimes);
void runtime_answer_mark(const struct runtime_answer *answer, struct modules *modules);
