/* What an answer is missing, and why, in sentences. A terminal and a flame graph say the same. */
#pragma once

#include "base/json.h"
#include "base/vec.h"

/* The lines hold untrusted names. */
struct problems {
    VEC(char *) lines;
};

/* `quality` is that of a reply. There are no lines if nothing is missing. */
struct problems problems_find(const json_object *quality);
void problems_free(struct problems *problems);
