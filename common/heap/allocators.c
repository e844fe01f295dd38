#include "heap/allocators.h"

#include "elf/folded.h"
#include "elf/table_functions.h"
#include "heap/returns.h"

enum {
    IS_OPERATOR = 1 << 0, /* of C++: it is probed only where it does not just call malloc or free */
    THROWS = 1 << 1,
    MARKS_OPERATORS = 1 << 2, /* it is not probed, but its allocator has operators of its own */
};

struct known_function {
    const char *name; /* a "*" at its end stands for anything */
    enum allocator_call call;
    unsigned flags;
};

/* An image table has one of a function's aliases, which may be that with such a prefix. */
static const char *const prefixes[] = {"__libc_", "tc_", "je_", "_rjem_", "__"};

/* The first that fits counts. The operators are listed in full, since their other overloads place
 * an object in memory that is not theirs. */
static const struct known_function known_functions[] = {
    {"malloc", CALL_ALLOCATE},
    {"valloc", CALL_ALLOCATE},
    {"pvalloc", CALL_ALLOCATE},
    {"mallocx", CALL_ALLOCATE},
    {"calloc", CALL_ARRAY},
    {"memalign", CALL_ALIGNED},
    {"aligned_alloc", CALL_ALIGNED},
    {"posix_memalign", CALL_INTO},
    {"realloc", CALL_MOVE},
    {"rallocx", CALL_MOVE},
    {"xallocx", CALL_RESIZE},
    {"free", CALL_FREE},
    {"cfree", CALL_FREE},
    {"free_sized", CALL_FREE},
    {"free_aligned_sized", CALL_FREE},
    {"dallocx", CALL_FREE},
    {"sdallocx", CALL_FREE},
    {"nallocx", CALL_FREE, MARKS_OPERATORS},
    {"tc_malloc_skip_new_handler", CALL_ALLOCATE},
    {"tc_new*", CALL_ALLOCATE, IS_OPERATOR | THROWS},
    {"tc_delete*", CALL_FREE, IS_OPERATOR},
};

/* These follow "_Znw" or "_Zna", and "_Zdl" or "_Zda". */
static const char *const new_parameters[] = {"m", "mSt11align_val_t", "mRKSt9nothrow_t",
                                             "mSt11align_val_tRKSt9nothrow_t"};
static const char *const delete_parameters[] = {"Pv",
                                                "Pvm",
                                                "PvSt11align_val_t",
                                                "PvmSt11align_val_t",
                                                "PvRKSt9nothrow_t",
                                                "PvSt11align_val_tRKSt9nothrow_t"};

static bool is_among(const char *text, const char *const *list, size_t count) {
    for (size_t i = 0; text && i < count; i++)
        if (streq(text, list[i]))
            return true;
    return false;
}

static bool fits(const char *pattern, const char *name) {
    while (*pattern && *pattern == *name) {
        pattern++;
        name++;
    }
    return *pattern == '*' || (!*pattern && !*name);
}

static bool recognise(const char *name, struct known_function *ret) {
    if (is_among(after_prefix(name, "_Znw") ?: after_prefix(name, "_Zna"), new_parameters,
                 ARRAY_LEN(new_parameters))) {
        *ret = (struct known_function){NULL, CALL_ALLOCATE, IS_OPERATOR | THROWS};
        return true;
    }
    if (is_among(after_prefix(name, "_Zdl") ?: after_prefix(name, "_Zda"), delete_parameters,
                 ARRAY_LEN(delete_parameters))) {
        *ret = (struct known_function){NULL, CALL_FREE, IS_OPERATOR};
        return true;
    }
    const char *bare = NULL;
    for (size_t i = 0; !bare && i < ARRAY_LEN(prefixes); i++)
        bare = after_prefix(name, prefixes[i]);
    for (size_t i = 0; i < ARRAY_LEN(known_functions); i++) {
        if (fits(known_functions[i].name, name) || (bare && fits(known_functions[i].name, bare))) {
            *ret = known_functions[i];
            return true;
        }
    }
    return false;
}

struct found_function {
    struct image_extent extent;
    enum allocator_call call;
    unsigned flags;
};

struct search {
    VEC(struct found_function) functions;
    bool has_operators;
};

/* Of folded names, any that can throw makes the code one that can. */
static void consider(void *context, const char *symbols, struct image_extent extent) {
    struct search *search = context;
    struct found_function *found = NULL;
    for (const char *at = symbols, *end; *at; at = end + (*end != '\0')) {
        end = strchrnul(at, FOLDED_SEPARATOR[0]);
        char name[64];
        if ((size_t)(end - at) >= sizeof(name))
            continue;
        *(char *)mempcpy(name, at, (size_t)(end - at)) = '\0';
        char *version = strchrnul(name, '@');
        if (!streq(version, "@plt"))
            *version = '\0';
        struct known_function known;
        if (*version || !recognise(name, &known))
            continue;
        if (known.flags & MARKS_OPERATORS)
            search->has_operators = true;
        else if (found)
            found->flags = (found->flags & known.flags) | ((found->flags | known.flags) & THROWS);
        else if (search->functions.len <= ALLOCATOR_MAX_SITES)
            found = vec_push(&search->functions, {extent, known.call, known.flags});
    }
}

/* Linux carries out a push or a jump itself. For anything else it takes a second trap. */
static bool is_emulated(struct code_reader code, uint64_t offset) {
#ifdef __x86_64__
    uint8_t bytes[2];
    if (!code.read(code.context, offset, bytes, sizeof(bytes)))
        return false;
    uint8_t first = bytes[bytes[0] == 0x41];
    return (first & 0xf8) == 0x50 || first == 0xe9 || first == 0xeb;
#else
    return false;
#endif
}

static void add_site(site_list *sites, struct allocator_site site) {
    vec_foreach(other, sites) {
        if (other->offset == site.offset && other->call == site.call)
            return;
    }
    vec_push(sites, site);
}

void allocator_find_sites(struct image *image, struct code_reader code, bool avoids_uretprobes,
                          site_list *sites) {
    struct search search = {};
    AUTO(vec_free) code_offsets watched = {}, returns = {};
    AUTO(vec_free) site_list found = {};
    image_table_visit_functions(image, consider, &search);
    vec_foreach(function, &search.functions) {
        if (function->call != CALL_FREE && !(function->flags & THROWS) && !avoids_uretprobes)
            vec_push(&watched, function->extent.offset);
    }
    vec_foreach(function, &search.functions) {
        uint64_t offset = function->extent.offset;
        if ((function->flags & IS_OPERATOR && !search.has_operators) ||
            found.len > ALLOCATOR_MAX_SITES)
            continue;
        bool allocates = function->call != CALL_FREE;
        bool by_instruction = allocates && (function->flags & THROWS || avoids_uretprobes);
        returns.len = 0;
        if (by_instruction && !returns_find(image, code, function->extent, &watched, &returns))
            continue;
        add_site(&found,
                 (struct allocator_site){offset, function->call, is_emulated(code, offset)});
        if (allocates && !by_instruction)
            add_site(&found, (struct allocator_site){offset, CALL_RETURNED});
        vec_foreach(at, &returns)
            add_site(&found, (struct allocator_site){*at, CALL_RETURNING});
    }
    for (size_t i = 0; found.len <= ALLOCATOR_MAX_SITES && i < found.len; i++)
        vec_push(sites, found.items[i]);
    vec_free(&search.functions);
}

bool allocator_is_go(const struct image *image) {
    return image_table_has_name(image, "runtime.mallocgc");
}
