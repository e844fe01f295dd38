/* A session's marks: instants with names. They have a small file of their own, so that finding one
 * opens no slice, and one can be added to a session that has stopped. */
#pragma once

#include "store/catalog.h"
#include "store/tree.h"

#define MARKS_MAX 10000
#define MARK_NAME_MAX_BYTES 128

/* Fills a catalog of all zeroes with the marks from `since_usec` up to and including `until_usec`,
 * oldest first. A session without any is no error. It must be freed whatever the result. */
int marks_read(struct tree *tree, int64_t since_usec, int64_t until_usec, struct catalog *marks,
               struct error *err);

/* Appends to `out` the whole file that holds these marks. */
void marks_encode(const struct catalog *marks, struct buffer *out);

/* The name without the spaces around it, to be freed; or why no mark can have it. */
int mark_name_parse(const char *text, char **ret, struct error *err);
