/* An image table or a JIT log: a file in STATE/images, to which each session that needs it has a
 * hard link. Its bytes are in memory until the writer has stored them, so making one never waits
 * for the disk, and does not fail when that is full. Any thread may take and drop references. */
#pragma once

#include "writer/writer.h"

struct shared_file;

struct shared_file *shared_file_ref(struct shared_file *file);
void shared_file_unref(struct shared_file *file);

uint64_t shared_file_size(const struct shared_file *file);

/* These two are for the writer's thread. A slice that starts at `start_usec` names the file. */
void shared_file_extend_lease(struct shared_file *file, int64_t start_usec);

/* The same, after storing it if it is not on disk and linking it into a session's directory of
 * images if it is not there. */
int shared_file_link(struct shared_file *file, int images_fd, int64_t start_usec);
