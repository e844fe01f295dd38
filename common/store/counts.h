/* A segment of counts, both ways. */
#pragma once

#include "store/columns.h"
#include "store/model.h"

struct stored_counts {
    VEC(struct stored_count) all;
};

/* Puts them in the order that is smallest when stored. */
void counts_sort(struct stored_counts *counts);

void counts_encode(const struct stored_count *counts, size_t count, struct buffer *out);

/* Replaces the contents of `out`. Returns 0 or -EBADMSG. */
int counts_decode(struct cursor payload, struct stored_counts *out);
