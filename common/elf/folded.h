/* Functions with identical code that a linker or compiler has folded into one (ICF). An image gives
 * all of their symbols as one string, joined by FOLDED_SEPARATOR, and these are its readable names.
 */
#pragma once

#include "base/buffer.h"
#include "base/intern.h"

#define FOLDED_SEPARATOR "\x1f"
/* At one address. Further ones are left out. */
#define FOLDED_MAX_NAMES 4096
#define FOLDED_MAX_BYTES MIB

/* All zeroes is empty. */
struct folded_names {
    struct strings shown; /* demangled, and each of another function */
    struct strings keys;  /* all that debug information may call them */
    VEC(int) name_of_key; /* an id in `shown`, or -1 if the key fits several */
};

static inline bool folded_is_list(const char *symbol) {
    return strchr(symbol, FOLDED_SEPARATOR[0]);
}

/* Adds each of the joined `symbols`, unless it is one more spelling of a name that is there. */
void folded_names_add(struct folded_names *names, const char *symbols);

/* Adds a name that another set has shown. */
void folded_names_add_shown(struct folded_names *names, const char *name);

/* The id of the one name that debug information means by `symbol`, or -1. */
int folded_names_find(const struct folded_names *names, const char *symbol);

void folded_names_free(struct folded_names *names);

/* Appends what to call the code of `symbols`, such as "f" or "f | g". If that stands for several
 * functions, each one's own name follows it, after a NUL. There is no NUL at the end. */
void folded_append_title(struct buffer *out, const char *symbols);
