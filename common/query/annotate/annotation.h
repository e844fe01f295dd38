/* One function's lines and instructions, each with its share of the samples. What is missing, and
 * why, is among the profile's warnings. No source file is read. */
#pragma once

#include "base/md5.h"
#include "query/annotate/choice.h"

#define NO_LINE UINT32_MAX

/* Strings are ids in the annotation's `texts`, of which 0 is the empty one. */
struct annotated_file {
    uint32_t key; /* its path */
    bool has_md5;
    struct md5 md5;
};

struct annotated_line {
    struct line_key {
        uint32_t file; /* a position in `files` */
        uint32_t number;
    } key;
};

/* One of the frames at an instruction. All but the innermost are at their call of the next. */
struct annotated_frame {
    uint32_t sym;
    uint32_t line; /* a position in `lines`, or NO_LINE */
};

struct annotated_instruction {
    uint64_t position; /* as location_position() has it */
    uint64_t address;
    uint32_t size_bytes; /* 0 if the code is missing; it then has no text */
    uint32_t text, target_sym;
    uint64_t target; /* or 0 */
    bool is_target;
    uint32_t first_frame, frame_count; /* outermost first */
};

/* All zeroes is empty. */
struct annotation {
    struct sampled_functions functions;
    /* If it has a message, these are the candidates. Otherwise the first is what the rest is of. */
    struct function_choice choice;
    char *message;

    struct strings texts;
    int64_t built_usec;                 /* as in struct found_code */
    TABLE(struct annotated_file) files; /* the function's own first */
    TABLE(struct annotated_line) lines;
    VEC(struct annotated_frame) frames;
    VEC(struct annotated_instruction) instructions; /* by position */
    struct shares *shares;                          /* for each instruction, then for each line */
};

/* A name that means no function, or several, is no failure. The query has the needs of what is
 * counted, and gets callers if the function turns out to have no samples of its own. */
int annotation_build(struct annotation *annotation, struct source *source, struct query *query,
                     const struct function_wish *wish, struct error *err);
void annotation_free(struct annotation *annotation);

static inline const struct sampled_function *
annotation_function(const struct annotation *annotation) {
    return &annotation->functions.all.items[annotation->choice.ids.items[0]];
}

/* The rest is for this folder. */

/* NO_LINE if the file is empty or the number is 0. */
uint32_t annotation_add_line(struct annotation *annotation, const char *file, uint32_t number);

/* Adds the instructions of a function in a file, with their frames. `positions` ascend. */
void annotation_add_native(struct annotation *annotation, struct source *source,
                           const struct query *query, const uint64_t *positions, size_t count);
