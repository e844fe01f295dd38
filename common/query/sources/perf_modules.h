/* The code that a perf.data recording ran, and the search for it on this machine. Names are taken
 * only from a file that is known to be the one that ran; otherwise the module says why it has none.
 *
 * One thread adds modules while no other runs. Any number may load them. */
#pragma once

#include "maps/task_history.h"
#include "perfdata/index.h"
#include "query/source.h"
#include "runtime/jit_names.h"

/* Which of a module's leaves may be moved; see perf_leaves.h. */
enum rounding {
    ROUND_UNDECIDED,
    ROUND_NOTHING,
    ROUND_NAMED,
    ROUND_ALL
};

struct perf_module {
    struct code code;
    uint64_t inode;                        /* 0 if it was not recorded */
    uint8_t build_id[DATA_BUILD_ID_BYTES]; /* from the mapping itself, if `has_build_id` */
    bool has_build_id;
    bool is_compat;    /* the vDSO of a 32-bit process */
    uint64_t address;  /* of a kernel's `reference`, or of the start of a kernel module */
    int64_t mapped_ns; /* when it was first mapped */
    const char *reference;
    struct buffer jit_log;
    struct jit_names jit;
    int32_t pid;                    /* whose generated code it is */
    uint32_t jit_depth, jit_parent; /* how many ancestors' code it inherited, and the last one's */

    pthread_mutex_t lock; /* held while it is being looked for */
    atomic_bool loaded;
    _Atomic enum rounding rounding;
    char *failure;
};

/* A list of kernel symbols, read at most once. */
struct symbol_list {
    bool tried;
    struct image *image;
    struct error err;
};

struct perf_modules {
    const struct data *data;
    const struct data_index *index;
    char *symfs, *cache; /* either may be NULL */
    struct strings keys, text;
    VEC(struct perf_module *) all;
    TABLE(struct {
        int32_t key;        /* pid */
        const char *advice; /* on making it write a JIT map; may be NULL */
    }) runtimes;
    const struct perf_module *kernel; /* NULL until its mapping is met */

    pthread_mutex_t lists_lock;
    struct symbol_list given, cached, running;
    atomic_bool kernel_prepared;
};

/* `modules` must be freed whatever the result. */
int perf_modules_init(struct perf_modules *modules, const struct data *data,
                      const struct data_index *index, const struct input_options *options,
                      struct error *err);
void perf_modules_free(struct perf_modules *modules);

/* The module of a SIDEBAND_MAP or SIDEBAND_KERNEL_SYMBOL. */
uint32_t perf_modules_add(struct perf_modules *modules, const struct sideband_record *sideband);

const struct code *perf_modules_load(struct perf_modules *modules, uint32_t id);

/* For the files below. */

/* NULL if none was recorded. */
const uint8_t *perf_module_build_id(const struct perf_modules *modules,
                                    const struct perf_module *module);

struct build_id perf_build_id(const uint8_t *recorded);

/* Whether the recording says that it was made on another host or architecture. */
bool perf_is_foreign(const struct data_header *header);

/* A descriptor, or a negative errno. Only a regular file is opened, since opening others may block
 * or act on a device. */
int perf_open_regular(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same for the entry of a build id below `root`/.build-id, with `suffix` after its name. */
int perf_open_by_id(const char *root, const uint8_t *id, const char *suffix);

/* perf_files.c and perf_kernel.c. Each sets the module's image, or fails with the reason. */
int perf_find_file(struct perf_modules *modules, struct perf_module *module, struct error *err);
int perf_find_kernel(struct perf_modules *modules, struct perf_module *module, struct error *err);

/* perf_jit.c: the same for the names of generated code. */
int perf_find_jit(struct perf_modules *modules, struct perf_module *module, struct error *err);

/* To be told of each mapped file, and of each change that the timeline has just applied. */
void perf_jit_note_file(struct perf_modules *modules, int32_t pid, const char *path);
void perf_jit_apply(struct perf_modules *modules, struct task_history *task_history,
                    const struct sideband_record *sideband);

/* Whether the running kernel is the recording's, as far as that can be told. */
bool perf_kernel_is_running(const struct perf_modules *modules);

/* Reads the list of kernel symbols that is likely to be needed. */
void perf_kernel_prepare(struct perf_modules *modules);
