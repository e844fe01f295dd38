/* A process that the daemon knows. The task table makes it, and says who records it; messages point
 * to it, and the sample processor keeps in it what unwinding needs. Each part belongs to one
 * thread. When the table forgets a process, it hands it over to the processor through the queue. */
#pragma once

#include <sys/queue.h>

#include "maps/task_history.h"
#include "runtime/language.h"
#include "runtime/perf_map.h"
#include "unwind/unwind.h"

/* A live session has a slot, and a set of them is a mask. */
#define MAX_LIVE_SESSIONS 64
typedef uint64_t session_mask;

#define SLOT_MASK(slot) ((session_mask)1 << (slot))
#define mask_foreach(slot, mask)                                                                   \
    for (session_mask left_ = (mask), (slot) = 0;                                                  \
         left_ && ((slot) = (session_mask)__builtin_ctzll(left_), true); left_ &= left_ - 1)

/* Where the names of a program's generated code come from. It lasts from a fork or an exec to the
 * next exec. */
struct jit_state {
    struct perf_map_process origin;
    struct perf_map *map;   /* NULL unless it is followed */
    const char *failure;    /* why it is not, if that was tried */
    int64_t ended_ns;       /* 0 while the program runs */
    session_mask following; /* the sessions that its log is kept for */
    session_mask expected;  /* and those that are to, as soon as they are live */
    bool generates_code;
    bool has_forked;        /* while its map was followed */
    uint32_t module;        /* the last that was made for it, */
    uint64_t module_serial; /* unless that has been swept */
};

/* The program that a process runs. A fork takes it from its parent. */
struct process_program {
    uint64_t address;  /* in its code; 0 until that is mapped */
    int64_t exec_ns;   /* 0 if that was not seen */
    int64_t seen_ns;   /* that, or when it was found running */
    session_mask told; /* the sessions that know of it, or are about to */
};

/* What the task table knows of a process's memory: see tasks/process_sizes.h. */
struct size_state {
    int64_t sampled_ns, read_ns, told_ns;
    uint32_t quiet_reads; /* in a row, that found it as it was */
    session_mask told;
    uint64_t anonymous_bytes, file_bytes, swapped_bytes; /* as last told */
    uint64_t inherited_bytes;
};

struct process {
    int32_t pid;

    /* The task table's. */
    uint32_t threads, live_threads;
    int32_t first_tid;     /* its threads form a list, 0-terminated */
    int32_t last_tid;      /* whose exit ended it, until that has been announced */
    int32_t fatal_status;  /* of a thread that a signal killed */
    session_mask sessions; /* that cover all of it, by its pid or its descent */
    session_mask dormant;  /* those of them that wait for its next exec */
    session_mask partial;  /* that cover some of its threads, or once did */
    session_mask barred;   /* whose users may not see it, or are not yet known to */
    session_mask sampled;  /* that have samples of it, and so are to hear of its exit */
    struct size_state size;
    bool described;           /* the processor has been sent its mappings */
    bool awaited;             /* and samples wait until it has */
    uint32_t mappings;        /* that it was sent; the kernel does not tell of their removal */
    uint32_t listed_mappings; /* how many of those were known to exist */
    uint32_t forks;           /* that it has been seen to make */
    int64_t exec_ns;          /* of the last that was seen, or 0 */
    int64_t known_ns;         /* when it was born, or first seen */
    int64_t dumpable_ns;      /* when it was last seen to be so */
    uint64_t cpu_ns;          /* its CPU time, as last read */
    uint64_t scan;            /* the last that described it or the parent that it was forked from */

    /* The queue's. */
    bool is_sent;
    struct process *next_forgotten;

    /* The sample processor's. */
    size_t refs; /* one until it is forgotten, and one for each waiting sample */
    LIST_ENTRY(process) link;
    struct jit_state jit;
    struct process_program program;
    struct runtime *runtime;  /* NULL until it is needed */
    uint64_t runtime_address; /* in the file that is, or may be, its runtime's; or 0 */
    enum language language;   /* of that */
    struct process_state memory;
    uint64_t execs;
    struct known_layout layout;
    uint32_t user;       /* that its waiting samples are charged to */
    uint64_t user_execs; /* `execs` plus one when that was found out, or 0 */
};

LIST_HEAD(process_list, process);
