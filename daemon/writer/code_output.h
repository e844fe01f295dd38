/* Adds sampled functions to a session's files of code (store/code_file.h). */
#pragma once

#include "store/code_file.h"

struct code_addition {
    char *key;                 /* of the image's table */
    struct code_pieces pieces; /* sorted; with none, the slice only needs what the file has */
    struct code_readers readers;
    uint64_t max_bytes; /* a file of this size gets no more */
};

void code_addition_free(struct code_addition *addition);

struct state_dir;

/* For the writer's thread. Appends the pieces that the file lacks, and leases it to the slice that
 * starts at `start_usec`. A failure loses only this code, which a query then says. */
void code_output_store(struct state_dir *state, int images_fd, const struct code_addition *addition,
                       int64_t start_usec);
