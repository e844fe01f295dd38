#include "runtime/reader/decoding.h"

#include "base/file.h"
#include "runtime/reader/go_heap.h"
#include "runtime/reader/runtimes.h"

/* Files that no process has any more are kept for the next. Each may be a deleted one, whose
 * blocks stay in use. */
#define KEPT_FILES 4

struct decoded_process {
    struct runtime_process process;
    struct runtime_file *file;
    int memory_fd;
    enum runtime_state state;
    uint64_t probe_id;
    char *failure;
};

static bool read_memory(void *context, uint64_t address, void *out, size_t size_bytes) {
    const struct decoded_process *self = context;
    return pread(self->memory_fd, out, size_bytes, (off_t)address) == (ssize_t)size_bytes;
}

static bool read_file(void *context, uint64_t address, void *out, size_t size_bytes) {
    const struct decoded_process *self = context;
    return runtime_file_read(self->file, address - self->process.bias, out, size_bytes);
}

static struct runtime_symbol find_symbol(void *context, const char *name) {
    const struct decoded_process *self = context;
    const struct runtime_symbol *found = runtime_file_symbol(self->file, name);
    return found ? (struct runtime_symbol){found->address + self->process.bias, found->size_bytes}
                 : (struct runtime_symbol){};
}

static void begin_reading(struct decoding *decoding, struct decoded_process *self) {
    decoding->progress->serial = self->process.serial;
    decoding->progress->steps++;
    self->process.reads = self->process.read_bytes = 0;
}

static int run_detection(struct decoded_process *self, struct error *err) {
    struct runtime_process *process = &self->process;
    if (!self->file->is_x86_64)
        return runtime_symbol(process, process->ops->marker).address
                   ? error_set(err, ERROR_UNSUPPORTED, "perfd reads a runtime only on x86-64")
                   : -ENOENT;
    memset(process->state, 0, process->ops->state_bytes);
    int r = process->ops->detect(process, err);
    return r >= 0 && !probe_finish(process->probe)
               ? error_set(err, ERROR_LIMIT, "this build of the runtime needs too long a probe")
               : r;
}

static void detect(struct decoding *decoding, struct decoded_process *self, struct buffer *out) {
    struct probe_builder builder = {};
    struct error err = {};
    begin_reading(decoding, self);
    self->process.probe = &builder;
    int r = self->process.code_end ? run_detection(self, &err) : -ENOENT;
    self->process.probe = NULL;
    self->probe_id = builder.probe.id;
    self->state = r >= 0           ? RUNTIME_READY
                  : err.message[0] ? RUNTIME_UNSUPPORTED
                  : r == -EAGAIN   ? RUNTIME_STARTING
                                   : RUNTIME_ABSENT;
    if (self->state == RUNTIME_UNSUPPORTED)
        self->failure = xstrdup(err.message);
    buffer_put_u8(out, REPLY_STATUS);
    buffer_put_varint(out, self->process.serial);
    buffer_put_varint(out, self->state);
    if (self->state == RUNTIME_READY)
        buffer_put(out, &builder.probe, sizeof(builder.probe));
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* Takes over `fd`. */
static struct runtime_file *use_file(struct decoding *decoding, int fd,
                                     const struct runtime_ops *ops) {
    struct stat status = {};
    fstat(fd, &status);
    vec_foreach(file, &decoding->files) {
        if ((*file)->ops == ops && is_same_file(&(*file)->status, &status)) {
            closep(&fd);
            return *file;
        }
    }
    return *vec_push(&decoding->files, runtime_file_open(fd, &status, ops));
}

static void release_file(struct decoding *decoding, struct runtime_file *file) {
    struct runtime_file *oldest = NULL;
    size_t unused = 0;
    file->refs--;
    vec_foreach(other, &decoding->files) {
        if (!(*other)->refs && !unused++)
            oldest = *other;
    }
    if (unused > KEPT_FILES) {
        vec_remove(&decoding->files, oldest);
        runtime_file_free(oldest);
    }
}

static void forget(struct decoding *decoding, uint64_t serial) {
    __auto_type entry = table_find(&decoding->processes, &serial);
    if (!entry)
        return;
    struct decoded_process *self = entry->process;
    runtime_store_forget(&decoding->store, serial);
    release_file(decoding, self->file);
    closep(&self->memory_fd);
    free(self->process.state);
    free(self->failure);
    free(self);
    table_remove(&decoding->processes, entry);
}

static int take_fd(struct decoding *decoding, size_t *taken) {
    return *taken < decoding->fds.len ? decoding->fds.items[(*taken)++] : -1;
}

static bool attach(struct decoding *decoding, struct cursor *requests, size_t *taken_fds,
                   struct buffer *out) {
    static const struct runtime_access access = {read_memory, read_file, find_symbol};
    struct attach_request request;
    cursor_read(requests, &request, sizeof(request));
    const struct runtime_ops *ops = runtime_of_language(request.language);
    if (requests->failed || !ops)
        return false;
    forget(decoding, request.serial);
    decoding->progress->serial = request.serial;
    struct decoded_process *self = xnew(struct decoded_process, 1);
    self->file = use_file(decoding, take_fd(decoding, taken_fds), ops);
    self->file->refs++;
    self->memory_fd = request.has_memory ? take_fd(decoding, taken_fds) : -1;
    self->process = (struct runtime_process){ops,
                                             xcalloc(MAX(ops->state_bytes, 1), 1),
                                             .access = &access,
                                             .context = self,
                                             .store = &decoding->store,
                                             .serial = request.serial};
    if (!runtime_file_place(self->file, request.start, request.offset, &self->process))
        self->process.code_end = 0;
    table_put(&decoding->processes, &request.serial, NULL)->process = self;
    detect(decoding, self, out);
    return true;
}

static struct decoded_process *find_started(struct decoding *decoding, uint64_t serial,
                                            struct buffer *out) {
    __auto_type entry = table_find(&decoding->processes, &serial);
    if (entry && entry->process->state == RUNTIME_STARTING)
        detect(decoding, entry->process, out);
    return entry ? entry->process : NULL;
}

/* By the address alone, since a process may have moved the file's code to huge pages. */
static void mark_own(const struct decoded_process *self, struct runtime_sample *sample) {
    const struct runtime_process *process = &self->process;
    for (size_t i = 0; i < sample->native_count; i++) {
        struct native_frame *native = &sample->natives[i];
        if (native->pc >= process->code_start && native->pc < process->code_end)
            native->is_own = runtime_file_is_own(self->file, native->pc - process->bias);
    }
}

static void walk(struct decoded_process *self, const struct sample_request *request,
                 struct runtime_sample *sample, struct runtime_stack *stack) {
    const struct runtime_ops *ops = self->process.ops;
    if (ops->is_own_function)
        mark_own(self, sample);
    if (self->state == RUNTIME_UNSUPPORTED)
        stack_note_missing(stack, self->failure);
    else if (self->state != RUNTIME_READY)
        return;
    else if (self->probe_id != request->probe_id || (ops->walks_stack && !sample->stack.left))
        stack_note_missing(stack, "the sample has no copy of its stack, or is from before perfd "
                                  "had found the runtime");
    else
        ops->walk(&self->process, sample, stack);
}

static bool answer_sample(struct decoding *decoding, struct cursor *requests, struct buffer *out) {
    struct sample_request request;
    cursor_read(requests, &request, sizeof(request));
    const void *natives =
        cursor_take_array(requests, request.native_count, sizeof(struct native_frame));
    struct runtime_sample sample = {
        .tid = request.tid,
        .native_count = request.native_count,
        .is_whole = request.is_whole,
        .probed = cursor_split(requests, request.probed_bytes),
        .is_probe_cut = request.is_probe_cut,
        .stack_address = request.stack_address,
        .is_by_frame_pointers = request.is_by_frame_pointers,
        .time_ns = request.time_ns,
    };
    sample.stack = cursor_split(requests, request.stack_bytes);
    if (requests->failed)
        return false;
    memcpy(sample.registers, request.registers, sizeof(sample.registers));
    vec_resize(&decoding->natives, request.native_count + 1);
    sample.natives = memcpy(decoding->natives.items, natives,
                            request.native_count * sizeof(struct native_frame));

    if (runtime_store_is_full(&decoding->store)) {
        runtime_store_free(&decoding->store);
        buffer_put_u8(out, REPLY_RESET);
    }
    struct decoded_process *self = find_started(decoding, request.serial, out);
    decoding->entries.len = 0;
    struct runtime_stack stack = {self ? &self->process : NULL, &sample, &decoding->entries, out};
    if (self) {
        begin_reading(decoding, self);
        walk(self, &request, &sample, &stack);
    }
    stack_finish(&stack);
    buffer_put_u8(out, REPLY_STACK);
    buffer_put_varint(out, decoding->entries.len);
    buffer_put(out, decoding->entries.data, decoding->entries.len);
    return true;
}

static void answer_go_heap(struct decoding *decoding, struct cursor *requests, size_t *taken_fds,
                           struct buffer *out) {
    if (!decoding->go_heap) {
        struct attach_request request;
        cursor_read(requests, &request, sizeof(request));
        int file_fd = take_fd(decoding, taken_fds), memory_fd = take_fd(decoding, taken_fds);
        decoding->go_heap = go_heap_open(&request, file_fd, memory_fd, &decoding->progress->steps);
    }
    go_heap_read(decoding->go_heap, out);
}

bool decoding_answer(struct decoding *decoding, struct cursor requests, struct buffer *out) {
    size_t taken_fds = 0;
    bool is_sound = true;
    while (is_sound && requests.left) {
        uint8_t kind = cursor_u8(&requests);
        if (kind == REQUEST_ATTACH)
            is_sound = attach(decoding, &requests, &taken_fds, out);
        else if (kind == REQUEST_RETRY)
            find_started(decoding, cursor_varint(&requests), out);
        else if (kind == REQUEST_FORGET)
            forget(decoding, cursor_varint(&requests));
        else if (kind == REQUEST_GO_HEAP)
            answer_go_heap(decoding, &requests, &taken_fds, out);
        else
            is_sound = kind == REQUEST_SAMPLE && answer_sample(decoding, &requests, out);
    }
    for (; taken_fds < decoding->fds.len; taken_fds++)
        closep(&decoding->fds.items[taken_fds]);
    decoding->fds.len = 0;
    decoding->progress->serial = 0;
    return is_sound && !requests.failed;
}

void decoding_free(struct decoding *decoding) {
    while (decoding->processes.len)
        forget(decoding, vec_last(&decoding->processes)->key);
    vec_foreach(file, &decoding->files)
        runtime_file_free(*file);
    go_heap_free(decoding->go_heap);
    table_free(&decoding->processes);
    vec_free(&decoding->fds);
    vec_free(&decoding->files);
    runtime_store_free(&decoding->store);
    vec_free(&decoding->natives);
    buffer_free(&decoding->entries);
}
