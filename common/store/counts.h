/* The payload of a count block, both ways. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "store/model.h"

#define COUNTS_MAX_PER_BLOCK 65536

struct stored_counts {
    VEC(struct stored_count) all;
};

/* Puts them in the order that is smallest when stored. */
void counts_sort(struct stored_counts *counts);

void counts_encode(const struct stored_count *counts, size_t count, struct buffer *out);

/* Replaces the contents of `out`. Returns 0 or -EBADMSG. */
int counts_decode(struct cursor payload, struct stored_counts *out);
