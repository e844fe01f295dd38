/* Finds what was taken within a window and is still held at its end. The releases are set against
 * their takes here, so the histogram gets only what is left, as if that were samples. It runs on
 * one thread, since there are few rows. For this folder only. */
#pragma once

#include "query/sources/stored_blocks.h"

/* What is left of the takes of one site at one instant, or in one step. */
struct open_holding {
    struct open_key {
        uint64_t site;
        int64_t taken_usec;
    } key;
    struct cell_key cell;
    int64_t time_usec, samples, bytes;
    int32_t pid;
    bool has_take, was_found;
};

/* What a process still held of the window's takes when it ended. */
struct ended_process {
    int32_t key;
    int64_t time_usec, bytes;
};

/* A process that the query wants, with its size at the window's start and its last. */
struct sized_process {
    int32_t key;
    uint64_t earlier_bytes, held_bytes;
    int64_t ended_usec; /* of the last with this pid that ended; else 0 */
    struct process_size last;
};

/* Set the first two members; the rest starts as zeroes. */
struct stored_held {
    struct scan *scan;
    const struct stored_plan *plan;

    TABLE(struct open_holding) open;
    struct stored_holdings rows;
    TABLE(struct ended_process) ended;
    TABLE(struct sized_process) sizes;
};

/* Takes the slices in the order of their time, while no worker runs. */
void stored_held_add_slice(struct stored_held *held, struct block_worker *worker,
                           const struct open_slice *open);

/* After the window's gaps are known. Counts what is left into the first histogram. */
int stored_held_finish(struct stored_held *held, struct error *err);

void stored_held_free(struct stored_held *held);
