/* From a place in a body of bytecode to its line. Ruby has a list of lines, and a bit vector with
 * ranks that says at which words of the code the next entry begins. */
#pragma once

#include "runtime/ruby/ruby_probe.h"

struct ruby_lines {
    uint64_t code; /* its address */
    uint32_t code_words, first_line;
    uint32_t count; /* 0 if the tables could not be had */
    size_t rank_bytes;
    uint8_t tables[]; /* the ranks, and then the entries */
};

/* Of a described body. `names_hash` stands for its label and path. NULL if the cache is full. */
const struct ruby_lines *ruby_lines_of(struct runtime_process *process,
                                       const struct ruby_description *description,
                                       uint64_t names_hash);

bool ruby_lines_cover(const struct ruby_lines *lines, uint64_t pc);

/* Of the instruction before a `pc` that is covered; 0 if it is not known. */
uint32_t ruby_line_at(const struct ruby_lines *lines, const struct ruby_layout *layout,
                      uint64_t pc);
