/* Finds what a mistyped word was meant to be. Set `typed`, offer each candidate, read `best`. */
#pragma once

#include "base/error.h"

struct suggestion {
    const char *typed;
    const char *best; /* the first of the nearest candidates; NULL if none is near */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* Adds "; did you mean ...?" to the message, with `prefix` before the word, if there is one. */
void suggestion_append(const struct suggestion *suggestion, const char *prefix, struct error *err);
