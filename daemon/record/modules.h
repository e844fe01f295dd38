/* The recorder's modules: one for each mapping that it has heard of, with the request for its
 * image. Mappings are shared between processes and outlive them in waiting samples, so unused
 * modules are found by marking the others. */
#pragma once

#include "images/image_cache.h"
#include "kernel/record.h"
#include "maps/address_space.h"
#include "runtime/loaded.h"
#include "store/model.h"

/* Added to a frame's module where it is the runtime's own: see `is_own` in struct module. */
#define MODULE_ID_IS_OWN (UINT32_C(1) << 31)

struct live_module {
    uint64_t serial;     /* never reused, unlike its id; 0 in a free entry */
    struct image *image; /* once that is ready, which is for good */
    enum module_kind kind;
    char *text;                          /* its path, or the name of MODULE_NAMED */
    struct image_request *image_request; /* NULL for a kind without images */
    struct image_request *retry;         /* in place of one that has failed, until it is settled */
    struct mapped_file *unopened;        /* what to ask for, should a sample ever need it */
    uint64_t bias;                       /* of a mapping: an address in it less its offset */
    uint64_t inode;                      /* of a file */
    struct load_check *check; /* whether this is that file's code, moved; NULL if surely so */
    struct perf_map *map;     /* that names generated code, as it stood at `epoch_ns` */
    int64_t epoch_ns;
    const char *failure; /* static; why it has neither a request nor a map, or NULL */
    bool marked, urged;

    /* Of a mapping, to find its file again. */
    uint32_t major, minor;
    int64_t mapped_ns;
    bool from_proc;

    /* Of MODULE_LANGUAGE; and of a file, the one whose runtime its functions show it to be. */
    enum language language;
    bool is_language_known;
    char *name; /* without one, `text` says why */
    uint32_t first_line;
};

struct modules {
    struct image_cache *cache;
    VEC(struct live_module) all;
    VEC(uint32_t) unused;
    uint64_t last_serial;
    size_t added, visited; /* since the last sweep, and by it */
};

void modules_free(struct modules *modules);

/* Each returns the new module's id. A file is left unopened until a sample needs it if its process
 * is in no session, `lazy`, or if the cache says that it can wait. */
uint32_t modules_add_mapping(struct modules *modules, const struct sideband_record *sideband,
                             bool from_proc, bool lazy);
uint32_t modules_add_kernel(struct modules *modules);
uint32_t modules_add_named(struct modules *modules, const char *name);

/* With an empty `name`, `file` says why that is not known. */
uint32_t modules_add_function(struct modules *modules, enum language language, const char *name,
                              const char *file, uint32_t first_line);

/* For code that has replaced that of the library `id` at `address`. The new module is the library
 * if that proves to be still loaded, and generated code otherwise. */
uint32_t modules_add_copy(struct modules *modules, struct perf_maps *perf_maps, uint32_t id,
                          int32_t pid, uint64_t address);

/* Kernel code that must not be named; `why` is static. */
uint32_t modules_add_nameless(struct modules *modules, const char *why);

/* All of a process's generated code. With no `map`, `failure` says why. */
uint32_t modules_add_generated(struct modules *modules, int32_t pid, struct perf_map *map,
                               int64_t epoch_ns, const char *failure);

/* Whether a mapping holds generated code: it is anonymous, its file has proved to be no ELF, or it
 * has proved to be no copy. */
bool modules_is_generated(const struct modules *modules, uint32_t id);

/* True while its image is being made. Asking makes that urgent. */
bool modules_pending(struct modules *modules, uint32_t id);

/* NULL unless modules_pending() has found it ready. */
static inline struct image *modules_image(const struct modules *modules, uint32_t id) {
    return modules->all.items[id].image;
}

/* What to store for it, valid until the next sweep. */
struct module modules_describe(const struct modules *modules, uint32_t id);

/* True once enough have been added for a sweep to be worth its cost. */
bool modules_want_sweep(const struct modules *modules);
void modules_mark(struct modules *modules, const struct space *space);
void modules_mark_frames(struct modules *modules, const struct unwind_frame *frames, size_t count);
void modules_sweep(struct modules *modules);
