/* What a language runtime's decoder is, and what it may use. Each has a folder here, and a row in
 * reader/runtimes.c. docs/runtimes.md gives the design.
 *
 * A decoder runs in a sandboxed process, up to a quarter of a second after the sample. So it finds
 * the frames in what was copied at that instant: the output of its probe, or the stack. It reads
 * the process only for what does not change, such as a function's name, and must be able to tell if
 * the function has gone meanwhile. All that it reads is untrusted. It frees what it allocates. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/intern.h"
#include "runtime/language.h"
#include "runtime/probe.h"

/* Longer ones are cut. */
#define RUNTIME_NAME_BYTES 512
#define RUNTIME_PATH_BYTES 1024
#define RUNTIME_THREAD_NAME_BYTES 128

/* Of a stack, language and native together. One with more is truncated. */
#define RUNTIME_MAX_FRAMES 4096

/* For one sample or one detection. Beyond them every read fails. */
#define RUNTIME_MAX_READS 32768
#define RUNTIME_MAX_READ_BYTES (32 * MIB)

/* Of one entry in the cache. */
#define RUNTIME_MAX_CACHED_BYTES (4 * MIB)

/* The process */

struct runtime_symbol {
    uint64_t address, size_bytes; /* in the process; 0 if there is none */
};

/* How a process is reached. A test or a fuzzer has its own. */
struct runtime_access {
    bool (*read_memory)(void *context, uint64_t address, void *out, size_t size_bytes);
    bool (*read_file)(void *context, uint64_t address, void *out, size_t size_bytes);
    struct runtime_symbol (*find_symbol)(void *context, const char *name);
};

struct runtime_process {
    const struct runtime_ops *ops;
    void *state;                   /* the decoder's `state_bytes`, all zeroes for each detection */
    struct probe_builder *probe;   /* during a detection, for the decoder to fill if it wants one */
    uint64_t bias;                 /* of the runtime's file: an address less the file's own */
    uint64_t code_start, code_end; /* the file's executable segments */

    const struct runtime_access *access;
    void *context;
    struct runtime_store *store;
    uint64_t serial;
    size_t reads, read_bytes;
};

/* The memory as it is now. A read that fails leaves zeroes. */
bool runtime_read(struct runtime_process *process, uint64_t address, void *out, size_t size_bytes);

static inline uint64_t runtime_read_u64(struct runtime_process *process, uint64_t address) {
    uint64_t value;
    runtime_read(process, address, &value, sizeof(value));
    return value;
}

static inline uint32_t runtime_read_u32(struct runtime_process *process, uint64_t address) {
    uint32_t value;
    runtime_read(process, address, &value, sizeof(value));
    return value;
}

/* A string that ends in NUL, cut to fit. */
bool runtime_read_text(struct runtime_process *process, uint64_t address, char *out,
                       size_t room_bytes);

/* What the runtime's file has for an address of the process. It can be had before the process has
 * mapped or relocated it, and after the process has gone. */
bool runtime_read_file(struct runtime_process *process, uint64_t address, void *out,
                       size_t size_bytes);

/* One that the file defines, in .dynsym or .symtab, and that `symbols` lists, as it must `marker`.
 * That of a thread's own variable has its offset in the file's block of those, plus `bias`. */
static inline struct runtime_symbol runtime_symbol(struct runtime_process *process,
                                                   const char *name) {
    return process->access->find_symbol(process->context, name);
}

/* What is kept between samples. All of it may be dropped between any two, so `state` must not point
 * into it. */

struct runtime_function {
    const char *name, *file; /* with an empty name, `file` says why it is not known */
    uint32_t first_line;     /* 0 if it is not known */
    uint32_t id;             /* plus one, once the daemon has been told of it */
};

struct runtime_function *runtime_function(struct runtime_process *process, const char *name,
                                          const char *file, uint32_t first_line);

/* The key must tell the object from any other that had or will have its address. */
struct runtime_key {
    uint64_t words[4];
};

void *runtime_cache_find(struct runtime_process *process, struct runtime_key key);

/* Zeroes, in place of any entry with that key. NULL if it is too large. */
void *runtime_cache_add(struct runtime_process *process, struct runtime_key key, size_t size_bytes);

/* A sample */

enum native_kind {
    NATIVE_OTHER,
    NATIVE_RUNTIME, /* in the runtime's file */
    NATIVE_GENERATED,
};

struct native_frame {
    uint64_t pc;     /* a caller's is one before its return address; 0 if it is not known */
    uint64_t sp, fp; /* as they are in that function; each 0 if it is not known */
    enum native_kind kind;
    /* It only serves the language's frames, and `--frames mixed` leaves it out. That is so for
     * NATIVE_RUNTIME unless the decoder changes it. */
    bool is_own;
};

struct runtime_sample {
    int32_t tid; /* as the daemon knows it, which a container does not */
    /* The user's frames, leaf first. There are none if the sample is only given so that its names
     * are read and cached early. */
    struct native_frame *natives;
    size_t native_count;
    bool is_whole; /* they reach the root */

    struct cursor probed; /* the output of the probe, if the decoder has one */
    bool is_probe_cut;    /* at a limit, so that the outer frames are missing */

    /* With `walks_stack`. */
    struct cursor stack;
    uint64_t stack_address;
    uint64_t registers[24]; /* by their numbers in perf events; 0 if one was not sampled */
    /* The native frames then go on through generated code, and the copy has only the leaf's. */
    bool is_by_frame_pointers;

    int64_t time_ns; /* monotonic */
};

/* A word of the copy of the stack. */
bool runtime_stack_word(const struct runtime_sample *sample, uint64_t address, uint64_t *ret);

/* The stack that a decoder makes of a sample, leaf first. It has every native frame in its order,
 * and whichever the decoder does not place come last. */
struct runtime_stack {
    struct runtime_process *process;
    const struct runtime_sample *sample;
    struct buffer *out, *definitions;
    size_t next_native, count;
    bool is_truncated;
};

/* Places the native frames before the one at `end`. */
void stack_keep_natives(struct runtime_stack *stack, size_t end);

/* Places those that were called by the native frame in which a variable of the C stack lies. The
 * language's frames that this one runs come next. */
void stack_keep_callees(struct runtime_stack *stack, uint64_t address);

/* `line` is 0 if it is not known. */
void stack_add(struct runtime_stack *stack, struct runtime_function *function, uint32_t line);

/* A frame whose name cannot be had; and a note that frames are missing which cannot be placed or
 * counted. The answer counts both, with the cause, which reads as "its code was freed ...". */
void stack_add_unknown(struct runtime_stack *stack, const char *cause);
void stack_note_missing(struct runtime_stack *stack, const char *cause);

#define RUNTIME_CODE_GONE                                                                          \
    "its code was freed or moved, or its process ended, before perfd read its name"

/* The outer frames are missing. The native frames that are not placed yet are left out. */
void stack_truncate(struct runtime_stack *stack);

/* The frame that was added last is the root, although the native frames reach none: they are those
 * of a fiber, whose callers only the runtime knows. */
void stack_end_at_root(struct runtime_stack *stack);

/* With `walks_stack`, the native frames end at the first that is generated, and the decoder goes on
 * from there. The first adds a frame by its address alone, as in `struct native_frame`. The second
 * has the daemon unwind native frames from a return address, up to the next that is generated; the
 * stack is whole if it ends in that, and that reaches the root. */
void stack_add_address(struct runtime_stack *stack, uint64_t pc, bool is_own);
void stack_resume(struct runtime_stack *stack, uint64_t return_address, uint64_t sp, uint64_t fp);

/* It is used where the kernel's name for the thread is the beginning of it. */
void stack_name_thread(struct runtime_stack *stack, const char *name);

/* The decoder */

struct runtime_ops {
    enum language language;
    /* A process runs the runtime if it maps a file whose name one of these patterns matches, or is
     * sampled in a file that defines the function `marker`; and if `detect` agrees. */
    const char *const *file_names;
    const char *marker;
    const char *const
        *symbols; /* a "*" at the end of one stands for anything; NULL ends both lists */
    size_t state_bytes;
    bool walks_stack;
    /* See struct unwind_conventions. */
    bool generated_code_only_pushes, fibers_return_to_zero, threads_start_in_large_frame;
    bool stubs_mark_their_frames;
    /* For a file that holds more than the runtime; else NULL. It is given the symbol of each
     * function, and decides `is_own` for the native frames from there up to the next. */
    bool (*is_own_function)(const char *symbol);

    /* Returns 0; -ENOENT if the file is no such runtime; -EAGAIN if that has yet to start and has
     * no frames, to be asked again later; or an error with a message, which names the version or
     * build that is unsupported. It may be called the moment that the file is mapped. */
    int (*detect)(struct runtime_process *process, struct error *err);

    /* Finds and names the language's frames. A thread that runs none of its code has none. */
    void (*walk)(struct runtime_process *process, struct runtime_sample *sample,
                 struct runtime_stack *stack);
};
