#include "query/engine/allocators.h"

static bool starts_with_any(const char *text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (after_prefix(text, *prefixes))
            return true;
    return false;
}

static bool is_any(const char *text, const char *const *names) {
    for (; *names; names++)
        if (streq(text, *names))
            return true;
    return false;
}

static bool is_entry(const char *name) {
    static const char *const names[] = {"malloc",        "calloc",   "realloc", "posix_memalign",
                                        "aligned_alloc", "memalign", NULL};
    static const char *const prefixes[] = {"__libc_malloc",
                                           "__libc_calloc",
                                           "__libc_realloc",
                                           "_int_malloc",
                                           "_int_realloc",
                                           "sysmalloc",
                                           "runtime.mallocgc",
                                           "_PyObject_Malloc",
                                           "je_",
                                           "_rjem_",
                                           "tc_",
                                           "tcmalloc::",
                                           "mi_",
                                           "_mi_",
                                           NULL};
    return is_any(name, names) || starts_with_any(name, prefixes);
}

bool allocators_reuse(const struct profile *profile, const struct code_location *location) {
    const char *name = profile_text(profile, location->sym);
    /* All the memory of a language's objects comes from its runtime's allocator. */
    return is_entry(name) || location->flags & LOCATION_LANGUAGE || streq(name, "runtime.goexit");
}

bool allocators_include(const struct profile *profile, const struct code_location *location) {
    static const char *const files[] = {"libc.so",      "libc-",       "ld-musl",   "libc.musl",
                                        "libstdc++.so", "libc++.so",   "libc++abi", "libjemalloc",
                                        "libtcmalloc",  "libmimalloc", NULL};
    static const char *const names[] = {"memset",  "memcpy", "memmove", "strdup",
                                        "strndup", "bzero",  NULL};
    static const char *const prefixes[] = {"__memset",
                                           "__memcpy",
                                           "__memmove",
                                           "operator new",
                                           "__rust_alloc",
                                           "__rust_realloc",
                                           "__rdl_",
                                           "__rustc::",
                                           "alloc::",
                                           "<alloc::",
                                           "std::alloc::",
                                           "core::ptr::",
                                           "core::intrinsics::",
                                           "runtime.memclr",
                                           "runtime.memmove",
                                           "runtime.makeslice",
                                           "runtime.growslice",
                                           "runtime.newobject",
                                           "runtime.newarray",
                                           "runtime.rawstring",
                                           "runtime.heapBits",
                                           "runtime.heapSetType",
                                           "runtime.(*mspan)",
                                           "runtime.(*mcache)",
                                           "node::NodeArrayBufferAllocator::",
                                           "node::Buffer::",
                                           NULL};
    static const char *const scripts[] = {"node:buffer", "node:internal/buffer", NULL};
    const char *name = profile_text(profile, location->sym);
    const char *path = profile_text(profile, location->dso), *slash = strrchr(path, '/');
    if (location->flags & (LOCATION_MARKER | LOCATION_LANGUAGE))
        return is_any(path, scripts);
    return location->flags & LOCATION_KERNEL || starts_with_any(slash ? slash + 1 : path, files) ||
           is_entry(name) || is_any(name, names) || starts_with_any(name, prefixes);
}

/* An allocator itself touches one page of each block, so this finds blocks of up to 512 KiB. */
#define LEAST_REUSED_PART 256

void allocators_warn(struct profile *profile, uint64_t reused_bytes) {
    struct metadata *metadata = &profile->metadata;
    if (profile->samples && reused_bytes > metadata->events.items[0].total / LEAST_REUSED_PART)
        metadata_warn(metadata,
                      "These stacks were the first to touch each page. An allocator hands pages "
                      "out again, so others may be keeping them; 'perfctl attach --heap --for 30s "
                      "PID' shows who allocates and does not free.");
}
