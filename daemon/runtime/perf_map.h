/* Follows the JIT maps of processes on threads of its own. A map is looked at when it is
 * written and when that is asked for, and each look has a thread to itself, so one that hangs holds
 * up no other.
 *
 * Every function is for one thread, the recorder's, and none waits for a process's files. */
#pragma once

#include <sys/queue.h>

#include "writer/shared_file.h"

#define JIT_KEY_BYTES 64

struct perf_maps;
struct perf_map;

/* `looked` is called on one of the follower's threads after each look. */
struct perf_maps *perf_maps_new(struct shared_files *files, void (*looked)(void *context),
                                void *context);

/* Does not wait for a hung file. */
void perf_maps_free(struct perf_maps *perf_maps);

/* Other work that a process can hold up. */
struct perf_map_job {
    void (*run)(struct perf_map_job *job); /* NULL for a look at a map */
    STAILQ_ENTRY(perf_map_job) link;
};

/* Has it run, and then `looked` called. False if too many are waiting. */
bool perf_maps_submit(struct perf_maps *perf_maps, struct perf_map_job *job);

struct perf_map_process {
    int32_t pid;
    int64_t alive_ns, exec_ns; /* as for jit_tail_of() */
    struct perf_map *parent;   /* whose code it inherited; may be NULL */
    int64_t forked_ns;
    uint64_t max_bytes; /* of its log; 0 for the default */
};

/* Creates the process's log in `dir_fd`, and asks for a first look. -EMFILE if too many are
 * followed already. */
int perf_maps_add(struct perf_maps *perf_maps, const struct perf_map_process *process, int dir_fd,
                  struct perf_map **ret);

/* The same, with the log in STATE/images and without any I/O. */
int perf_maps_start(struct perf_maps *perf_maps, const struct perf_map_process *process,
                    struct perf_map **ret);

/* Both are borrowed. The parent is NULL if there is none. */
struct shared_file *perf_map_file(const struct perf_map *perf_map);
struct perf_map *perf_map_parent(const struct perf_map *perf_map);

/* Another session wants the log, and has room for this much. */
void perf_map_raise_limit(struct perf_map *perf_map, uint64_t max_bytes);

struct perf_map *perf_map_ref(struct perf_map *perf_map);
void perf_map_unref(struct perf_map *perf_map);

/* The name of its log. */
const char *perf_map_key(const struct perf_map *perf_map);

/* A slice that starts then needs its log, and those of its ancestors. */
void perf_map_extend_lease(const struct perf_map *perf_map, int64_t start_usec);

/* Links its log into `dir_fd`; already there is no error. Its parent's is there only if that
 * session records the parent too, which may be another user's. */
int perf_map_link(const struct perf_map *perf_map, int dir_fd);

/* Asks for all that was written until `time_ns` to be read. True while that is still to be done,
 * unless the present look was asked for more than `timeout_ns` ago. */
bool perf_map_awaits(struct perf_map *perf_map, int64_t time_ns, int64_t timeout_ns);

/* Tells it of an address that is in a sample. */
void perf_map_note(struct perf_map *perf_map, uint64_t address);

/* Asks for a last look, after which nothing of the process's is held open. `ended_ns` is as for
 * jit_tail_look(). */
void perf_map_end(struct perf_map *perf_map, int64_t ended_ns);

/* The earliest instant at which every address had the name that it had at `time_ns`. */
int64_t perf_map_epoch(struct perf_map *perf_map, int64_t time_ns);
