/* An image table or a JIT log: a file in STATE/images, to which each session that needs it has a
 * hard link. Its bytes are in memory until the writer has stored them, so making one never waits
 * for the disk, and does not fail when that is full. A file that has been removed while in use is
 * stored again when it is next linked. Any thread may call any function, unless it says otherwise.
 */
#pragma once

#include "elf/image.h"
#include "writer/writer.h"

#define SHARED_FILE_NAME_BYTES 128

/* No table is begun, and no map is read further, while this much of its kind waits in memory. */
#define WAITING_TABLES_BYTES (128 * MIB)
#define WAITING_LOGS_BYTES (16 * MIB)

struct shared_files;
struct shared_file;

struct shared_files *shared_files_new(struct writer *writer);

/* Must come before writer_free(). References and files may outlive both. */
void shared_files_close(struct shared_files *files);

struct shared_files *shared_files_ref(struct shared_files *files);
void shared_files_unref(struct shared_files *files);

/* For the writer's thread. Deletes the files that no session links to, except for logs that are in
 * use and tables for which `may_delete` is false. Returns the bytes of the rest. */
uint64_t shared_files_collect(struct shared_files *files,
                              bool (*may_delete)(void *context, const char *name), void *context);

/* These two wait while the disk makes progress, so they are for jobs of the I/O pool. False if too
 * much is still in memory. */
bool shared_files_await_table_room(struct shared_files *files);
bool shared_file_await_log_room(struct shared_file *log);

/* Takes over an image that was opened from a table in memory. */
struct shared_file *shared_file_new_table(struct shared_files *files, const char *name,
                                          struct image *image);

/* NULL if that table is not stored, is damaged or is in another format. Waits for the disk. */
struct shared_file *shared_file_open_table(struct shared_files *files, const char *name);

struct shared_file *shared_file_new_log(struct shared_files *files, const char *name);
void shared_file_append(struct shared_file *log, const struct buffer *bytes);

/* Charges what is appended after the first call to a user, while the log is on disk. Returns what
 * all of that user's logs come to, and raises `*limit_bytes` to the highest given for any. */
uint64_t shared_file_charge(struct shared_file *log, uint32_t uid, uint64_t *limit_bytes);

struct shared_file *shared_file_ref(struct shared_file *file);
void shared_file_unref(struct shared_file *file);

const char *shared_file_name(const struct shared_file *file);
uint64_t shared_file_size(const struct shared_file *file);

/* Of a table. It lives as long as the file. */
struct image *shared_file_image(const struct shared_file *table);

/* These two are for the writer's thread. A slice that starts at `start_usec` names the log. */
void shared_file_extend_lease(struct shared_file *log, int64_t start_usec);

/* The same for any file, after storing it if it is not on disk and linking it into a session's
 * directory of images if it is not there. */
int shared_file_link(struct shared_file *file, int images_fd, int64_t start_usec);
