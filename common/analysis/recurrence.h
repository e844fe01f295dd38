/* Tells what keeps happening from what stands out. Real work comes in lumps, such as a flush or a
 * collection, which no model of sampling noise allows for. So the events of one series are compared
 * with each other. */
#pragma once

#include "base/vec.h"

struct occurrence {
    int64_t since_usec, until_usec;
    double size;
    uint32_t tag; /* the caller's */

    bool is_usual;
    int64_t period_usec; /* of a usual one that comes at one time of the hour or the day; or 0 */
};

struct occurrences {
    VEC(struct occurrence) all;
};

/* Sorts them, the largest first, and marks those that are usual in a series of that length. */
void recurrence_judge(struct occurrences *occurrences, int64_t length_usec);
