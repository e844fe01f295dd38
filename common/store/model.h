/* What a recording is made of, apart from any format: stacks, modules, tasks, counts, losses. */
#pragma once

#include "base/buffer.h"
#include "base/digest_index.h"
#include "base/table.h"
#include "runtime/language.h"
#include "unwind/unwind.h"

/* The numbers of these enums are stored. */
enum module_kind {
    MODULE_UNKNOWN,
    MODULE_FILE,
    MODULE_KERNEL,
    MODULE_ANONYMOUS, /* executable memory without a file, as a JIT compiler makes */
    MODULE_NAMED,     /* one function that the kernel announced; `key` is its name */
    MODULE_LANGUAGE,  /* one function of a language: see struct module */
    MODULE_STATE,     /* never stored: of the frames that a query adds to a wait */
};

enum loss_kind {
    LOSS_SAMPLES,
    LOSS_RECORDS,
    LOSS_STACKS,
    LOSS_THROTTLED,
    LOSS_INVALID_CHAINS,
    LOSS_UNKNOWN_RECORDS,
    LOSS_KINDS,
};

enum wall_state {
    WALL_RUNNING,
    WALL_RUNNABLE,
    WALL_BLOCKED,
    WALL_STATES,
};

enum wait_cause {
    WAIT_PLAIN,
    WAIT_DISK,      /* a kind of WALL_BLOCKED */
    WAIT_THROTTLED, /* by a cgroup's CPU limit; a kind of WALL_RUNNABLE */
};

/* What ended a wait. */
enum waker_kind {
    WAKER_UNKNOWN,
    WAKER_THREAD,  /* a member of the session, with its task and stack */
    WAKER_OUTSIDE, /* a task outside an administrator's session, with only its PID and name */
    WAKER_HIDDEN,  /* a task outside an ordinary user's session */
    WAKER_TIMER,
    WAKER_DISK,
    WAKER_NETWORK,
    WAKER_INTERRUPT, /* any other */
    WAKER_PENDING,   /* never stored: the wait has not ended */
    WAKER_NONE,      /* never stored: the thread was not blocked */
    WAKER_KINDS,
};

/* The ids are those of its slice, and mean nothing for a kind that has no task or no stack. */
struct stored_waker {
    enum waker_kind kind;
    uint32_t task, stack;
};

static inline bool waker_has_task(enum waker_kind kind) {
    return kind == WAKER_THREAD || kind == WAKER_OUTSIDE;
}

/* A kind that a later release may add reads as unknown. */
static inline enum waker_kind waker_kind_of(uint64_t stored) {
    return stored <= WAKER_INTERRUPT ? (enum waker_kind)stored : WAKER_UNKNOWN;
}

#define KERNEL_PATH "[kernel.kallsyms]"

/* Something that frames lie in. No string is NULL. */
struct module {
    enum module_kind kind;
    const char *path;    /* as the process mapped it */
    const char *key;     /* of its image table or JIT log; empty if there is none */
    const char *failure; /* why there is none */
    int64_t epoch_ns;    /* of MODULE_ANONYMOUS: the instant at which to look names up in the log */

    /* A frame of MODULE_LANGUAGE has its line as its offset, or 0. `path` is the source file and
     * `key` the function's name; or that is empty, and `failure` says why. */
    enum language language;
    uint32_t first_line;
    /* In a stack with frames of a language: this is the runtime's own code, which only serves them.
     * Of MODULE_LANGUAGE: this is no frame, but says that the stack lacks some. */
    bool is_own;
};

/* Whether its key is a name, and not that of a stored table or log. */
static inline bool module_holds_name(const struct module *module) {
    return module->kind == MODULE_NAMED || module->kind == MODULE_LANGUAGE ||
           module->kind == MODULE_STATE;
}

/* Appends bytes that only an equal module has. */
void module_put_identity(struct buffer *out, const struct module *module);

/* What a mapping of `path` is, to judge by its name. */
enum module_kind module_kind_of_path(const char *path);

#define TITLE_MAX_BYTES 128

/* Whose a task is, beyond what the path of its cgroup says. All zeroes is not known. */
struct task_owner {
    bool has_uid;
    uint32_t uid;
    const char *container, *pod; /* their names; NULL or empty if it has none */
};

/* A thread, for as long as it kept one name, title and owner. Its name and cgroup are not NULL. */
struct task {
    int32_t pid, tid;
    int64_t since_usec;
    const char *comm, *cgroup;
    const char *title; /* of its process, as `ps` shows it; NULL or empty if unknown */
    struct task_owner owner;
};

/* The numbers are stored. */
enum counter_flag {
    COUNTER_UNSUPPORTED = 1 << 0,
    COUNTER_PER_PACKAGE = 1 << 1,
    COUNTER_GAUGE = 1 << 2,
};

/* An event that is counted. A count times `scale` is in `unit`. No string is NULL. */
struct counter {
    const char *name, *unit;
    double scale;
    unsigned flags;
};

struct cpu_place {
    uint32_t cpu;
    int32_t core, socket; /* -1 if unknown */
};

/* Owners of a count that are no task. */
#define COUNT_NOBODY UINT32_MAX        /* readings were lost, so it is not known whose this was */
#define COUNT_MACHINE (UINT32_MAX - 1) /* a per-package event */

/* What one event counted for one task on one CPU in one interval: differences, unscaled. An
 * interval may have several for the same cell, which add up. A gauge's value is its reading. */
struct stored_count {
    uint32_t counter, task;
    uint64_t value, enabled_ns, running_ns;
};

struct stack_node {
    uint64_t offset;
    uint32_t module; /* or UNWIND_NO_MODULE */
    uint32_t parent; /* always below the node's own id */
};

/* The two roots. */
enum {
    STACK_WHOLE,
    STACK_TRUNCATED,
    STACK_FIRST
};

/* Stacks as a tree of their frames, so that each has a small id. */
struct stacks {
    TABLE(struct { struct stack_node key; }) nodes;
    /* For stacks_add(), which finds a stack by a digest of all its frames. */
    uint64_t seed;
    struct digest_index added;
    VEC(uint64_t) digests;
};

void stacks_init(struct stacks *stacks);
void stacks_free(struct stacks *stacks);

static inline struct stack_node stack_node_make(uint32_t parent, uint32_t module, uint64_t offset) {
    /* An address in no mapping says nothing, and would only make stacks differ. */
    return (struct stack_node){module == UNWIND_NO_MODULE ? 0 : offset, module, parent};
}

static inline uint32_t stacks_child(struct stacks *stacks, uint32_t parent, uint32_t module,
                                    uint64_t offset) {
    struct stack_node node = stack_node_make(parent, module, offset);
    /* A new stack's frames are added in a row, so most nodes directly follow their parents. */
    uint32_t next = parent + 1;
    if (next < stacks->nodes.len && memcmp(&stacks->nodes.items[next], &node, sizeof(node)) == 0)
        return next;
    return table_intern(&stacks->nodes, &node);
}

/* Adds a node without looking for it. stacks_child() may then add it a second time. */
static inline uint32_t stacks_append(struct stacks *stacks, struct stack_node node) {
    vec_push(&stacks->nodes, {node});
    return (uint32_t)stacks->nodes.len - 1;
}

/* `frames` has the leaf first. It shares nodes only with other stacks that were added this way. */
uint32_t stacks_add(struct stacks *stacks, const struct unwind_frame *frames, size_t count,
                    bool truncated);
