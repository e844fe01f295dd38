/* The probes of one process. Finding its allocators, attaching and detaching can all wait for a
 * file system or for any process that maps the file, so they are jobs of the I/O pool.
 *
 * One thread owns a struct process_probes, and none of these functions waits. */
#pragma once

#include "capture/bpf/heap_program.h"

/* For each user; see struct user_shares. Perf events are slow to close, so fewer get those. */
#define MAX_LINKED_PROCESSES 128
#define MAX_EVENT_PROCESSES 32

/* What all processes' probes share. It lasts until the last job has ended. */
struct prober;

struct prober *prober_new(struct io_pool *pool, struct image_cache *images);

/* Takes it over. Without one, a search only tells Go programs from others. */
void prober_set_program(struct prober *prober, struct heap_program *program);

/* False while the searches that were charged have spent too much of the time attaching. */
bool prober_may_attach(struct prober *prober, int64_t now_ns);

/* The cache of images is not used afterwards. */
void prober_free(struct prober *prober);

enum probes_state {
    PROBES_BUSY, /* a job is at work, or waits for an image; ask again later */
    PROBES_ON,
    PROBES_GO, /* the program is Go's, and gets none */
    PROBES_NO_ALLOCATOR,
    PROBES_NO_MEMORY, /* it has exited, or is a thread of the kernel */
    /* The rest are for good. */
    PROBES_NO_PROGRAM,
    PROBES_DENIED,
    PROBES_TOO_MANY,
    PROBES_32BIT,
    PROBES_REFUSED,
};

struct process_probes;

/* They count against the limits of `user`. Unless it `may_probe`, a search only finds Go programs.
 */
struct process_probes *process_probes_new(struct prober *prober, int32_t pid, int32_t tid,
                                          uint32_t user, bool may_probe);

/* Takes the probes off. They do nothing from this moment on. */
void process_probes_free(struct process_probes *probes);

/* Probes the allocators in the files that the process has mapped since the last time. It must not
 * be busy.
 *
 * A fork copies the breakpoints to the child, and a link leaves them there, where they cost as much
 * as in the parent. `has_forked` has them taken out of every process without probes of its own. */
void process_probes_search(struct process_probes *probes, bool has_forked, bool is_charged);

enum probes_state process_probes_poll(struct process_probes *probes);

/* After PROBES_ON. The caller is to set its `pid` when it is ready for records. */
struct heap_slot *process_probes_slot(const struct process_probes *probes);

/* After PROBES_GO: when the process started, on CLOCK_MONOTONIC. */
int64_t process_probes_started_ns(const struct process_probes *probes);

/* After PROBES_GO: a mapping of its code, and where that begins in the file. */
const struct mapped_file *process_probes_program(const struct process_probes *probes,
                                                 uint64_t *ret_offset);
