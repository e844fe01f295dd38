/* What pprof and OTLP have in common: tables of strings, mappings, functions and locations, to
 * which samples refer by position. Position 0 of each table is an empty entry. Entries are added as
 * they are first used, so a writer that takes its samples in order gets the same bytes every time.
 */
#pragma once

#include "query/views/keys.h"

/* An address is an offset in the file, so each file is mapped whole, at 0. */
struct dictionary_mapping {
    struct mapping_key {
        uint32_t file;
        uint32_t build_id; /* the profile's string plus one, or 0 */
    } key;
    const char *build_id; /* in hexadecimal; empty if there is none */
    uint64_t limit;       /* above all its addresses */
    bool has_lines;
    uint64_t leaf_samples;
};

struct dictionary_function {
    uint32_t name, file, first_line;
};

struct dictionary_line {
    uint32_t function, line;
};

struct dictionary_location {
    const struct code_location *origin;
    uint64_t address;
    uint32_t mapping;
    uint32_t first_line, line_count; /* in `lines`; the innermost inlined call comes first */
};

struct dictionary {
    const struct profile *profile;
    struct strings strings;
    TABLE(struct dictionary_mapping) mappings;
    TABLE(struct { struct dictionary_function key; }) functions;
    VEC(struct dictionary_location) locations;
    VEC(struct dictionary_line) lines;

    uint32_t *location_ranks, *location_of_rank;
    struct buffer scratch;
};

void dictionary_init(struct dictionary *dictionary, const struct profile *profile);
void dictionary_free(struct dictionary *dictionary);

/* Viewers print names as they are, and a protocol buffer's strings must be UTF-8, so this spells
 * out what is not printable. */
uint32_t dictionary_string(struct dictionary *dictionary, const char *text);

/* Appends the positions of the cell's locations as varints, from the leaf on. */
void dictionary_put_stack(struct dictionary *dictionary, const struct cell *cell,
                          struct buffer *out);

/* Appends a ValueType, or a location's Lines. Both formats number their fields alike. */
void dictionary_put_type(struct dictionary *dictionary, struct buffer *message, unsigned field,
                         const char *name, const char *unit);
void dictionary_put_lines(const struct dictionary *dictionary, struct buffer *message,
                          unsigned field, const struct dictionary_location *location);

struct ordered_cell {
    const struct cell *cell;
    uint32_t path_rank, task_group;
};

typedef VEC(struct ordered_cell) ordered_cells;

/* All the profile's cells, by stack, labels and event. */
ordered_cells dictionary_order_cells(const struct dictionary *dictionary, struct grouping *labels);

/* What other tools call the sum of an event's periods. The caller frees the name. */
char *value_type_name(const struct profile *profile, const struct event_info *event);
const char *value_type_unit(const struct event_info *event);
