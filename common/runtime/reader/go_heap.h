/* Answers a REQUEST_GO_HEAP: finds the heap profile of a Go program by its symbols, and reads it. A
 * reader that is asked this serves one process, and nothing else. */
#pragma once

#include "heap/go_profile.h"
#include "runtime/wire.h"

struct go_heap;

/* Takes over both descriptors. `steps` is counted up as the reading goes on. */
struct go_heap *go_heap_open(const struct attach_request *request, int file_fd, int memory_fd,
                             volatile uint64_t *steps);

/* Appends an enum go_state as one byte, and the changes. */
void go_heap_read(struct go_heap *heap, struct buffer *out);

void go_heap_free(struct go_heap *heap);
