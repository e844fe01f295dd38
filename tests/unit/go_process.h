/* The memory of a Go program, as far as its heap profile. */
#pragma once

#include "heap/go_profile.h"

#define GO_PROCESS_START 0x10000
#define GO_PROCESS_RATE GO_PROCESS_START
#define GO_PROCESS_HEAD (GO_PROCESS_START + 8)

/* The context is a struct buffer, which lies at GO_PROCESS_START. */
static inline bool go_process_read(void *context, uint64_t address, void *out, size_t size_bytes) {
    const struct buffer *memory = context;
    struct cursor cursor = cursor_over(memory->data, memory->len);
    cursor_take(&cursor, address - GO_PROCESS_START);
    cursor_read(&cursor, out, size_bytes);
    return !cursor.failed;
}

static inline struct go_profile go_process_profile(struct buffer *memory, uint64_t root_address) {
    return (struct go_profile){go_process_read, memory, GO_PROCESS_HEAD, GO_PROCESS_RATE,
                               root_address};
}
