#include "runtime/reader/go_heap.h"

#include "runtime/reader/runtime_file.h"

#define BUCKETS_SYMBOL "runtime.mbuckets"
#define RATE_SYMBOL "runtime.MemProfileRate"
#define ROOT_SYMBOL "runtime.goexit.abi0"

struct go_heap {
    struct go_profile profile;
    enum go_state state; /* GO_READ if the profile was found */
    int memory_fd;
    volatile uint64_t *steps;
};

static bool read_memory(void *context, uint64_t address, void *out, size_t size_bytes) {
    const struct go_heap *heap = context;
    (*heap->steps)++;
    return pread(heap->memory_fd, out, size_bytes, (off_t)address) == (ssize_t)size_bytes;
}

static enum go_state find_profile(const struct runtime_file *file,
                                  const struct attach_request *request, struct go_profile *ret) {
    const struct runtime_symbol *buckets = runtime_file_symbol(file, BUCKETS_SYMBOL);
    const struct runtime_symbol *rate = runtime_file_symbol(file, RATE_SYMBOL);
    const struct runtime_symbol *root = runtime_file_symbol(file, ROOT_SYMBOL);
    struct runtime_process process = {};
    if (!file->is_x86_64)
        return GO_OTHER_MACHINE;
    if (!buckets || !rate)
        return GO_STRIPPED;
    if (!runtime_file_place(file, request->start, request->offset, &process))
        return GO_UNREADABLE;
    ret->buckets_address = buckets->address + process.bias;
    ret->rate_address = rate->address + process.bias;
    ret->root_address = root ? root->address + process.bias + 1 : 0;
    return GO_READ;
}

struct go_heap *go_heap_open(const struct attach_request *request, int file_fd, int memory_fd,
                             volatile uint64_t *steps) {
    static const char *const symbols[] = {BUCKETS_SYMBOL, RATE_SYMBOL, ROOT_SYMBOL, NULL};
    static const struct runtime_ops ops = {.symbols = symbols};
    struct go_heap *heap = xnew(struct go_heap, 1);
    *heap = (struct go_heap){{read_memory, heap}, .memory_fd = memory_fd, .steps = steps};
    struct runtime_file *file = runtime_file_open(file_fd, &(struct stat){}, &ops);
    heap->state = find_profile(file, request, &heap->profile);
    runtime_file_free(file);
    return heap;
}

void go_heap_read(struct go_heap *heap, struct buffer *out) {
    size_t state_at = out->len;
    buffer_put_u8(out, heap->state);
    enum go_state state =
        heap->state == GO_READ ? go_profile_read(&heap->profile, out) : heap->state;
    out->data[state_at] = state;
}

void go_heap_free(struct go_heap *heap) {
    if (!heap)
        return;
    go_profile_free(&heap->profile);
    closep(&heap->memory_fd);
    free(heap);
}
