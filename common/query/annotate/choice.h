/* Which of the sampled functions a name means. */
#pragma once

#include "query/annotate/functions.h"

#define MAX_CANDIDATES 20

struct function_wish {
    const char *name;
    const char *dso;   /* exactly; or NULL */
    const char *build; /* its start is enough; or NULL */
    int64_t start;     /* or -1 */
};

/* All zeroes is empty. */
struct function_choice {
    VEC(uint32_t) ids; /* the busiest first */
};

/* Sets `ret` to the functions with that name; or else those that it fits as a pattern, or without
 * their scope or a compiler's suffix. */
void function_choice_match(const struct sampled_functions *functions, const struct query *query,
                           const struct function_wish *wish, struct function_choice *ret);

/* For a name that fits none: those with a near name, and true; or else the busiest. */
bool function_choice_suggest(const struct sampled_functions *functions, const char *name,
                             struct function_choice *ret);

void function_choice_sort(const struct sampled_functions *functions,
                          struct function_choice *choice);
