/* What the functions of a language's own library, and of its usual servers, say about a wait. They
 * are known by name: words would mislead, as every wait of Java's is in a package called "locks".
 * docs/waits.md has the rule that uses these. */
#pragma once

#include "base/macro.h"
#include "runtime/language.h"

enum language_role {
    LANGUAGE_PLAIN,  /* it is judged by its words */
    LANGUAGE_WAITS,  /* for whatever its caller wants, as a condition variable does */
    LANGUAGE_IDLES,  /* for work */
    LANGUAGE_LOCKS,  /* for a lock */
    LANGUAGE_DRIVES, /* it only runs other code, whatever its words */
};

enum language_role language_role_of(enum language language, const char *file, const char *name);

/* Whether the function comes with the runtime, and is not the program's own. */
bool language_is_standard(enum language language, const char *file, const char *name);
