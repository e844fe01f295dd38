/* Several recordings, of any kinds and from any hosts, as one source. Each is opened only while it
 * is read, so neither descriptors nor memory are spent on those that wait. */
#pragma once

#include "base/macro.h"
#include "query/input.h"

#define MERGED_MAX_INPUTS 65536

/* The paths, and the strings of `options`, must outlive the source. */
int merged_open(const char *const *paths, size_t count, const struct input_options *options,
                struct source **ret, struct error *err);

size_t merged_count(struct source *source);

/* One input, for the caller to free. NULL if it is a pipe, or cannot be opened. */
struct source *merged_open_input(struct source *source, size_t index);
