/* The event source for --heap. It follows the members of such sessions: a Go program's own profile
 * is read, and any other process gets probes on its allocator. docs/heap.md gives the design. */
#pragma once

#include "capture/event_source.h"

/* `bpf` may be NULL, and `without_bpf` then says why. It must be opened before the perf source. */
struct event_source *heap_source_new(struct event_source *bpf, const char *without_bpf,
                                     struct io_pool *pool, struct image_cache *images);

/* These need the reader's lock. */

/* Whether some process of the session has yet to get its probes, or to be found unfit for them. */
bool heap_source_is_searching(struct event_source *source, session_mask session);

/* Whether the first measurements and readings of a live session are still going on. */
bool heap_source_is_measuring(struct event_source *source, session_mask session);

struct heap_cost heap_source_cost(struct event_source *source, session_mask session);
