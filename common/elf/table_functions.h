/* Lists the named functions of an image that was opened from a table. */
#pragma once

#include "elf/image.h"

/* `name` is as in struct image_function, and `extent` begins at the function's first instruction.
 */
typedef void (*function_visit_fn)(void *context, const char *name, struct image_extent extent);

void image_table_visit_functions(const struct image *image, function_visit_fn visit, void *context);
