/* The functions in which a recording's samples fell, on their way into its session, so that they
 * can be disassembled after their file has gone. A sample costs the test of one bit, unless its
 * stack is new in the slice. A file's new functions are read together, at most once a second. */
#pragma once

#include "images/code_job.h"
#include "pubsub/pubsub.h"
#include "record/modules.h"
#include "writer/slice_output.h"

struct sampled_image {
    uint64_t key; /* the image's serial */
    char *table_key;
    TABLE(struct { uint64_t key; }) known; /* the offsets of the functions that have been wanted */
    size_t known_bytes;
    uint64_t first_sequence, last_sequence; /* of the slices that it had samples in */
    bool is_leased;                         /* to the present slice */

    /* While any are wanted: the last mapping that was sampled, and the first sample's time. */
    struct code_pieces wanted;
    size_t wanted_bytes;
    struct image_request *request;
    int32_t pid, tid;
    int64_t wanted_ns;

    struct code_job *job;
    size_t job_bytes;
    int64_t job_wanted_ns, started_ns, next_ns, pause_ns;
};

struct read_code {
    struct code_addition addition;
    size_t size_bytes;
};

/* The caller sets the first two, and leaves the rest zero. */
struct sampled_code {
    uint64_t session_bytes; /* the most that the session may have, or 0 */
    struct principal owner;

    TABLE(struct sampled_image) images;
    VEC(struct read_code) read; /* that waits for a flush */
    VEC(uint64_t) noted_stacks; /* a bit for each of the slice's */
    uint64_t sequence;
    size_t known_bytes;
    size_t waiting_bytes; /* wanted, being read, or in `read` */
};

void sampled_code_free(struct sampled_code *code);

/* Before the first flush of each slice. */
void sampled_code_begin_slice(struct sampled_code *code, uint64_t sequence);

/* True the first time for each of the slice's stacks. */
static inline bool sampled_code_is_new(struct sampled_code *code, uint32_t stack) {
    uint64_t bit = UINT64_C(1) << stack % 64;
    if (unlikely(stack / 64 >= code->noted_stacks.len))
        vec_resize(&code->noted_stacks, stack / 64 + 64);
    uint64_t *word = &code->noted_stacks.items[stack / 64];
    return !(TAKE(*word, *word | bit) & bit);
}

/* `frames` has the leaf first. */
void sampled_code_note(struct sampled_code *code, const struct modules *modules,
                       const struct unwind_frame *frames, size_t count,
                       const struct record_origin *origin);

/* Starts the reading that is due. */
void sampled_code_read(struct sampled_code *code);

/* Whether a query or a stop at `time_ns` should wait for code to be read, which it hastens. */
bool sampled_code_awaits(struct sampled_code *code, int64_t time_ns);

/* Before a flush: moves what has been read into the part, unless much waits for the disk. */
void sampled_code_flush(struct sampled_code *code, struct slice_output *output,
                        struct slice_part *part);
