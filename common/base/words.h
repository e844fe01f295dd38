/* The words and numbers of a typed value. A function that finds what it looks for moves `*at` past
 * it and returns true; otherwise it consumes nothing but spaces. */
#pragma once

#include "base/macro.h"

struct decimal {
    uint64_t whole; /* saturates */
    uint32_t billionths;
};

/* These four skip the spaces before what they read. */
bool scan_end(const char **at);
bool scan_char(const char **at, char wanted);
bool scan_word(const char **at, const char *word); /* in any case, and not the start of a longer */
bool scan_decimal(const char **at, struct decimal *ret);

void scan_spaces(const char **at);

/* At least `fewest` digits, and as many as `most` (9 or fewer). */
bool scan_digits(const char **at, int fewest, int most, int *ret);

/* The digits after a decimal point. Those past the ninth are dropped. */
bool scan_fraction(const char **at, uint32_t *ret_billionths);

/* `number` times `scale`, rounded down; false if that does not fit. */
bool decimal_scale(struct decimal number, int64_t scale, int64_t *ret);
