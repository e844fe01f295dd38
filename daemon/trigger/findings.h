/* Which findings a trigger has seen, and which it has yet to fire for. It has no clock of its own.
 *
 * The windows that are explained overlap, and an event that lasts grows from one to the next or
 * even changes its kind. So a finding is an earlier one if it is about the same service, and either
 * begins at about the same time, or is of the same kind and meets it. */
#pragma once

#include "base/json.h"
#include "base/vec.h"
#include "condition/condition.h"

#define FINDINGS_MAX_SEEN 256

struct seen_finding {
    uint32_t service, kind; /* hashes */
    int64_t since_usec, until_usec;
    bool is_new;
    char summary[200];
};

/* All zeroes has seen none. */
struct findings {
    int64_t armed_usec; /* what was over before this is no news */
    VEC(struct seen_finding) seen;
};

void findings_free(struct findings *findings);

/* Takes the `findings` of an answer about the time since `since_usec`. */
void findings_take(struct findings *findings, const struct condition *condition,
                   const json_object *list, int64_t since_usec);

/* The earliest new one, or NULL. The caller resets its `is_new`. */
struct seen_finding *findings_next(const struct findings *findings);
