/* A session's slices on their way to the disk. The recording appends encoded blocks, which wait in
 * memory until the writer has stored them, in order.
 *
 * A write that fails for want of room, or for any reason that concerns the whole directory, is
 * tried until it succeeds. One that fails because of its own file, which may have been deleted,
 * ends that slice, and the recording begins another. */
#pragma once

#include "base/buffer.h"
#include "store/layout.h"
#include "writer/code_output.h"
#include "writer/shared_file.h"

enum disk_write {
    DISK_CREATE,
    DISK_EXTEND,
    DISK_CLOSE, /* the last write to the file, after which it is synced */
};

/* What a simulation replaces. The path is that within the session's directory. */
struct disk {
    int (*write)(struct disk *disk, const char *path, enum disk_write how, uint64_t offset,
                 const struct buffer *bytes);
};

struct slice_part;

struct slice_output_options {
    struct writer *writer;
    const char *session;
    uint64_t last_sequence; /* of the slices that it has on disk, or 0 */
    size_t max_bytes;       /* that may wait in memory, within WRITER_BUFFER_BYTES for all */
    struct disk *disk;      /* NULL for the state directory */
    /* May be NULL. Called on the writer's thread after each part, with the size of its file. */
    void (*stored)(void *context, const struct slice_part *part, uint64_t size_bytes);
    void *context;
};

struct slice_output;

struct slice_output *slice_output_new(const struct slice_output_options *options);

/* What still waits is written afterwards; or with `cancel`, dropped. */
void slice_output_free(struct slice_output *output, bool cancel);

struct slice_output_status {
    int64_t covered_usec;    /* the end of what this output has put on disk; 0 before any */
    uint64_t lost_samples;   /* that were appended to slices that then ended */
    uint64_t ended_sequence; /* the last such slice, or 0 */
    int ended_error;         /* and the errno that ended it */
    int error;               /* the errno that keeps it from writing now, or 0 */
    size_t waiting_bytes;
    bool is_full; /* nothing more should be appended than what closes the slice */
};

/* From any thread. */
struct slice_output_status slice_output_status(struct slice_output *output);

/* The rest is for the one recording that uses it at a time. */

uint64_t slice_output_next_sequence(struct slice_output *output);

/* A file that names a slice's code. */
struct named_file {
    struct shared_file *file; /* a reference; NULL for one that is the slice's own */
    bool only_if_linked;      /* the session is not to get it unless it has it already */
    char *key;                /* of the slice's own, which `bytes` replace */
    struct buffer bytes;
};

/* What one flush adds to a slice. */
struct slice_part {
    struct slice_name name;
    VEC(struct named_file) files; /* stored first */
    struct buffer bytes;
    struct buffer header; /* if it closes the slice: what the file then starts with */
    uint64_t samples;
    int64_t covered_usec;
    VEC(struct code_addition) code; /* stored last */
};

void slice_part_free(struct slice_part *part);

/* Leaves `part` all zeroes. */
void slice_output_append(struct slice_output *output, struct slice_part *part);
