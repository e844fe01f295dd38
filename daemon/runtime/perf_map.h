/* Follows the JIT maps of processes. A map is looked at when it is written and when that is asked
 * for. Each look is a job of the I/O pool, so a user's hung maps hold up no other user's.
 *
 * Every function is for one thread, the recorder's, and none waits for a file. */
#pragma once

#include "io/io_pool.h"
#include "runtime/perf_map_open.h"
#include "writer/shared_file.h"

/* Followed at once, as a limit on user_shares. */
#define MAX_PERF_MAPS 4096

struct perf_maps;
struct perf_map;

/* `looked` is called on a thread of the pool's after each look. The pool must outlive the maps. */
struct perf_maps *perf_maps_new(struct shared_files *files, struct io_pool *pool,
                                void (*looked)(void *context), void *context);

/* Does not wait for a hung file. */
void perf_maps_free(struct perf_maps *maps);

/* For other jobs whose results the recorder waits for. The first is false if the job's user has too
 * many. The second is for the job's `release`, and has `looked` called. */
bool perf_maps_submit_job(struct perf_maps *maps, struct io_job *job);
void perf_maps_end_job(struct perf_maps *maps, const struct io_job *job);

struct perf_map_process {
    int32_t pid;
    int64_t alive_ns, exec_ns; /* as for jit_tail_of() */
    struct perf_map *parent;   /* whose code it inherited; may be NULL */
    int64_t forked_ns;
    uint64_t max_bytes; /* of its log */
    struct jit_dump_name dump;
};

/* Begins the process's log, and asks for a first look. -EMFILE if its user has too many. */
int perf_maps_start(struct perf_maps *maps, const struct perf_map_process *process,
                    struct perf_map **ret);

/* The process has mapped a jitdump file. The name is copied. */
void perf_map_announce_dump(struct perf_map *map, const struct jit_dump_name *name);

/* Both are borrowed. The parent is NULL if there is none. */
struct shared_file *perf_map_file(const struct perf_map *map);
struct perf_map *perf_map_parent(const struct perf_map *map);

/* Another session wants the log, and has room for this much. */
void perf_map_raise_limit(struct perf_map *map, uint64_t max_bytes);

struct perf_map *perf_map_ref(struct perf_map *map);
void perf_map_unref(struct perf_map *map);

/* The name of its log. */
const char *perf_map_key(const struct perf_map *map);

/* Asks for all that was written until `time_ns` to be read. True while that is still to be done,
 * unless the present look was asked for more than `timeout_ns` ago. */
bool perf_map_awaits(struct perf_map *map, int64_t time_ns, int64_t timeout_ns);

/* Tells it of an address that is in a sample. */
void perf_map_note(struct perf_map *map, uint64_t address);

/* Asks for a last look, after which nothing of the process's is held open. `ended_ns` is as for
 * jit_tail_look(). */
void perf_map_end(struct perf_map *map, int64_t ended_ns);

/* The earliest instant at which every address had the name that it had at `time_ns`. */
int64_t perf_map_epoch(struct perf_map *map, int64_t time_ns);
