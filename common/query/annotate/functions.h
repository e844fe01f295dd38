/* The functions of a profile with NEED_ADDRESSES, and the places within one that were sampled. Two
 * of one name are told apart by their file, its build, and where they start. */
#pragma once

#include "query/profile.h"

#define NO_FUNCTION UINT32_MAX

/* Sums of periods. `children` has `self` in it, and counts no sample twice. */
struct shares {
    uint64_t samples, self, children;
};

struct sampled_function {
    struct sampled_function_key {
        /* Its offset in its file; for a language, its first line; and 0 for other code. */
        uint64_t start;
        uint32_t dso, sym;
        uint32_t build; /* a string: the build id, or else a number for that very file; or empty */
        uint32_t flags; /* LOCATION_KERNEL, LOCATION_JIT or LOCATION_LANGUAGE */
    } key;
    uint32_t location; /* any of its own */
    struct shares shares;
};

struct sampled_functions {
    struct profile *profile; /* its own */
    uint32_t event;          /* the one that is counted */
    TABLE(struct sampled_function) all;
    VEC(uint32_t) of_location; /* NO_FUNCTION for a marker */
};

/* Runs a query. `ret` starts as all zeroes, and must be freed whatever the result. */
int sampled_functions_build(struct source *source, const struct query *query,
                            struct sampled_functions *ret, struct error *err);
void sampled_functions_free(struct sampled_functions *functions);

static inline const char *sampled_functions_text(const struct sampled_functions *functions,
                                                 uint32_t id) {
    return profile_text(functions->profile, id);
}

/* Whether two functions, of two profiles, are the same code. The name need not be the same. */
bool sampled_functions_share_code(const struct sampled_functions *one, uint32_t id,
                                  const struct sampled_functions *other, uint32_t other_id);

/* Where in its function a location is: an offset in a file, a line, an address of generated code,
 * or in the kernel the distance from the function's start. */
uint64_t location_position(const struct profile *profile, const struct code_location *location);

typedef VEC(uint32_t) sum_indices;

/* Counts the samples that passed through one function, each once for every distinct sum that its
 * positions lead to. */
struct position_sums {
    /* Appends the indices, in `shares`, of the sums that a position is part of. The first
     * `*ret_own` of them count it as their own time, and not as that of a call. */
    void (*find)(const void *context, uint64_t position, sum_indices *indices, size_t *ret_own);
    const void *context;
    struct shares *shares;
    size_t count;
};

void sampled_functions_count(const struct sampled_functions *functions, uint32_t id,
                             const struct position_sums *sums);
