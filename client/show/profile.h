/* The parts that the answers to queries share: the heading, tables of rows, and call trees. */
#pragma once

#include "base/json.h"
#include "query/views/keys.h"
#include "show/grid.h"

/* Where the text starts beside a label such as "Window". */
#define LABEL_COLUMNS 9

/* The source and the window. `file` is what -i named, or NULL. */
void profile_print_heading(struct screen *screen, const json_object *reply, const char *file);

/* A percentage, coloured by its size. */
void profile_add_share(struct grid *grid, int64_t part, int64_t whole);

/* The title of a column of the event's sums: "Time" or "Count". */
const char *profile_amount_title(const json_object *event);

/* A column for each key that the rows have, in the order of `sort`; then one row's cells in them.
 */
struct sort_keys profile_add_key_columns(struct grid *grid, const json_object *rows,
                                         const json_object *sort);
void profile_add_keys(struct grid *grid, const struct screen *screen, const struct sort_keys *shown,
                      const json_object *row);

/* A function's cell, such as "libz.so.1+0x4990 in deflate". `row` may have no named caller. */
void profile_add_function(struct grid *grid, enum style style, const char *name,
                          const json_object *row);

/* Says so if the callers beside the rows are from only some of their samples. */
void profile_print_callers_note(struct screen *screen, const json_object *rows);

/* `event` is one of `events`. The columns follow `sort`, which may be NULL. */
void profile_print_rows(struct screen *screen, const json_object *rows, const json_object *event,
                        const json_object *events, const json_object *sort);

void profile_print_tree(struct screen *screen, const json_object *event, bool of_callers);

/* A file as tables show it: by its name alone, unless the screen has full names. */
const char *profile_file_name(const struct screen *screen, const char *path);
