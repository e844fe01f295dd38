/* A mapping is known to hold moved code in one of three ways:
 *
 * - It replaces code of the main program, which cannot be unloaded.
 * - It replaces code of a library that the caller finds to be still loaded.
 * - In a listing, it is read-only and touches a file's code. A loaded file has its own headers and
 *   data on either side of its code, so no other code can lie there. V8 does map a part of its own
 *   file among the code that it generates, but that is writable or has guard pages. */
#include "maps/moved_code.h"

#include "base/cleanup.h"
#include "base/path.h"

#define HUGE_PAGE_BYTES (2 * MIB)

bool mapping_is_memory_file(const char *path, uint64_t start, uint64_t end) {
    return after_prefix(path, "/memfd:") ||
           ((start | end) % HUGE_PAGE_BYTES == 0 &&
            (path[path_length_undeleted(path)] || strstr(path, "huge")));
}

static bool is_file(const struct mapping *mapping) {
    return mapping && (mapping->role == MAPPING_PROGRAM || mapping->role == MAPPING_LIBRARY);
}

/* The kernel maps the program first. Its further pieces have the same bias. */
static bool is_program(const struct space *space, const struct mapping *mapping) {
    const struct mapping *at = space_find(space, mapping->start);
    if (at && at->role == MAPPING_PROGRAM)
        return mapping_bias(at) == mapping_bias(mapping); /* after mprotect() */
    for (at = space_next(space, 0); at; at = space_next(space, at->end)) {
        if (at->role == MAPPING_PROGRAM)
            return mapping_bias(at) == mapping_bias(mapping);
        if (at->role == MAPPING_LIBRARY)
            return false;
    }
    return true;
}

static enum mapping_role role_of(const struct space *space, const struct mapping *mapping,
                                 const struct mapping_source *source) {
    if (source->anonymous || mapping_is_memory_file(source->path, mapping->start, mapping->end))
        return source->listed && source->writable ? MAPPING_OTHER : MAPPING_MEMORY;
    const char *name = strrchr(source->path, '/');
    /* A runtime maps its jitdump file as code, so that perf hears of it. */
    if (!name || after_prefix(name, "/jit-"))
        return MAPPING_OTHER;
    return !strstr(name, ".so") && is_program(space, mapping) ? MAPPING_PROGRAM : MAPPING_LIBRARY;
}

/* The range as it would be if `file` reached over it. */
static struct mapping part_of(const struct mapping *file, uint64_t start, uint64_t end) {
    return (struct mapping){start, end, start - mapping_bias(file), file->module, file->role};
}

static struct mapping join_neighbours(const struct space *space, struct mapping mapping) {
    for (const struct mapping *below; (below = space_find(space, mapping.start - 1));) {
        if (mapping.role == MAPPING_MEMORY && is_file(below))
            return part_of(below, mapping.start, mapping.end);
        if (!is_file(&mapping) || below->role != MAPPING_MEMORY ||
            mapping.start - below->start > mapping.offset)
            break;
        mapping = part_of(&mapping, below->start, mapping.end);
    }
    return mapping;
}

struct space *space_with_code(struct space *before, struct mapping mapping,
                              const struct mapping_source *source) {
    mapping.role = role_of(before, &mapping, source);
    if (source->listed)
        mapping = join_neighbours(before, mapping);
    struct space *after = space_with(before, &mapping);

    /* A private memfd may be another library, since dlopen() can be given one. */
    bool may_copy_library =
        source->may_be_loaded && (source->anonymous || source->shared ||
                                  (mapping.start | mapping.end) % HUGE_PAGE_BYTES == 0);
    const struct mapping *old =
        mapping.role == MAPPING_MEMORY ? space_next(before, mapping.start) : NULL;
    for (; old && old->start < mapping.end; old = space_next(before, old->end)) {
        struct mapping part =
            part_of(old, MAX(old->start, mapping.start), MIN(old->end, mapping.end));
        if (old->role == MAPPING_PROGRAM || (old->role == MAPPING_LIBRARY && may_copy_library &&
                                             source->may_be_loaded(source->context, &part)))
            space_unref(TAKE(after, space_with(after, &part)));
    }
    return after;
}
