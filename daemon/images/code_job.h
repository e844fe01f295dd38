/* Reads functions from the very file that a ready request is about, as a job of the I/O pool. The
 * file is found again as it was at first, so no descriptor is held between jobs. The bytes are
 * copied, and never parsed. */
#pragma once

#include "debuginfo/file_access.h"
#include "images/image_cache.h"
#include "store/code_file.h"

struct code_job;

/* Takes over `pieces`, which have sizes and no bytes. The thread is one that has the mapping.
 * Unless `user` is FILE_ACCESS_ANYONE it is theirs, and a file that they may not read gives none.
 */
struct code_job *code_job_start(struct image_request *request, pid_t pid, pid_t tid, uid_t user,
                                struct code_pieces *pieces);

/* Whether it has yet to end, and is worth waiting for since its file is local. If so, the cache's
 * `settled` is called when it has. */
bool code_job_await(struct code_job *job);

/* -EINPROGRESS until it has ended. After a success, the pieces have their bytes. */
int code_job_take(struct code_job *job, struct code_pieces *ret, struct code_readers *ret_readers);

/* Does not wait. Takes NULL. */
void code_job_free(struct code_job *job);
