#include "synthetic.h"

#include <err.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"

#define CODE_START UINT64_C(0xffffffff81000000)
#define FUNCTION_BYTES UINT64_C(256)

static int must(int result, const char *what) {
    if (result < 0)
        errx(1, "cannot %s: %s", what, strerror(result == -1 ? errno : -result));
    return result;
}

static unsigned below(struct synthetic *store, unsigned limit) {
    return (unsigned)(hash_mix(hash_mix(store->plan.seed, store->random++), 0) % limit);
}

/* One table serves both modules. A list of kernel symbols is the simplest thing to make it from. */
static void write_image(const struct synthetic *store) {
    AUTO_CLOSE int list = must(memfd_create("symbols", MFD_CLOEXEC), "make a file");
    AUTO(buffer_free) struct buffer text = {}, table = {};
    for (unsigned i = 0; i <= store->plan.functions; i++)
        buffer_printf(&text, "%" PRIx64 " T f%u\n", CODE_START + i * FUNCTION_BYTES, i);
    must(file_write_all(list, text.data, text.len), "write the symbols");
    lseek(list, 0, SEEK_SET);
    must(image_build_kernel_table(list, &table, NULL), "build a table");
    AUTO_CLOSE int images = must(file_make_dir(store->fd, IMAGES_DIR), "make a directory");
    must(file_replace(images, "code", table.data, table.len), "write a table");
}

/* As in a real program, a stack branches off an earlier one, mostly near its leaf. */
static void make_stack(struct synthetic *store, unsigned index) {
    struct synthetic_stack *stack = &store->stacks[index];
    unsigned usual = store->plan.depth, depth = usual - usual / 2 + below(store, usual + 1);
    *stack = store->stacks[below(store, index + 1)];
    unsigned own = 1 + below(store, depth / 3 + 1), shared = MIN(stack->depth, depth);
    stack->depth = depth;
    stack->truncated = below(store, 50) == 0;
    for (unsigned i = shared - MIN(own, shared); i < depth; i++) {
        stack->frames[i].function = (uint16_t)below(store, store->plan.functions);
        stack->frames[i].call = (uint16_t)below(store, 4);
    }
}

void synthetic_init(struct synthetic *store, const char *parent,
                    const struct synthetic_plan *plan) {
    *store = (struct synthetic){
        .plan = *plan,
        .path = xasprintf("%s/perfd-store-XXXXXX", parent),
        .stacks = xnew(struct synthetic_stack, plan->stacks),
    };
    if (!mkdtemp(store->path))
        err(1, "cannot make a directory in %s", parent);
    store->fd = must(open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the store");
    write_image(store);
    for (unsigned i = 0; i < plan->stacks; i++)
        make_stack(store, i);
}

void synthetic_free(struct synthetic *store) {
    must(file_remove_tree(AT_FDCWD, store->path), "remove the store");
    close(store->fd);
    free(store->path);
    free(store->stacks);
    vec_free(&store->truth);
    table_free(&store->files);
}

struct slice_writer *synthetic_writer_at(struct synthetic *store, struct slice_start start) {
    start.name.sequence = store->sequence++;
    struct slice_writer *writer = slice_writer_new(&start);
    *table_put(&store->files, &writer, NULL) = (struct synthetic_file){writer, start.name};
    return writer;
}

struct slice_writer *synthetic_writer(struct synthetic *store, int64_t start_usec,
                                      int64_t late_usec, const char *gap_cause) {
    return synthetic_writer_at(
        store, (struct slice_start){{0, start_usec, late_usec}, 0, "boot", gap_cause});
}

static void write_at(int fd, size_t offset, const struct buffer *bytes) {
    lseek(fd, (off_t)offset, SEEK_SET);
    must(file_write_all(fd, bytes->data, bytes->len), "write a slice");
}

size_t synthetic_flush(struct synthetic *store, struct slice_writer *writer, int64_t covered_usec,
                       int64_t complete_usec, enum slice_flush how) {
    struct synthetic_file *file = table_put(&store->files, &writer, NULL);
    AUTO(buffer_free) struct buffer bytes = {}, header = {};
    if (how == SLICE_CLOSE)
        slice_writer_finish(writer, covered_usec, complete_usec, &bytes, &header);
    else
        slice_writer_encode(writer, covered_usec, complete_usec, &bytes);
    char path[SLICE_PATH_BYTES];
    slice_file_path(file->name, path);
    close(must(file_make_dir(store->fd, SLICES_DIR), "make a directory"));
    AUTO_CLOSE int fd =
        must(openat(store->fd, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), "open a slice");
    write_at(fd, file->size_bytes, &bytes);
    write_at(fd, 0, &header);
    store->written_bytes += bytes.len;
    return file->size_bytes += bytes.len;
}

void synthetic_finish(struct synthetic *store, struct slice_writer *writer, int64_t covered_usec,
                      enum slice_flush how) {
    synthetic_flush(store, writer, covered_usec, covered_usec, how);
    slice_writer_free(writer);
}

static uint32_t define_stack(struct slice_writer *writer, const struct synthetic_stack *stack) {
    uint32_t app =
        slice_writer_module(writer, &(struct module){MODULE_FILE, SYNTHETIC_APP, "code", ""});
    uint32_t kernel =
        slice_writer_module(writer, &(struct module){MODULE_KERNEL, KERNEL_PATH, "code", ""});
    struct unwind_frame frames[SYNTHETIC_MAX_DEPTH];
    for (unsigned i = 0; i < stack->depth; i++) {
        struct synthetic_frame frame = stack->frames[stack->depth - 1 - i];
        frames[i] = (struct unwind_frame){CODE_START + frame.function * FUNCTION_BYTES + frame.call,
                                          synthetic_in_kernel(frame.function) ? kernel : app};
    }
    return slice_writer_stack(writer, frames, stack->depth, stack->truncated);
}

static uint32_t define_task(struct slice_writer *writer, unsigned thread) {
    const char comm[] = {'t', (char)('0' + thread % 7), '\0'};
    return slice_writer_task(writer, &(struct task){synthetic_pid(thread), synthetic_tid(thread),
                                                    SYNTHETIC_START_USEC, comm, ""});
}

/* The timer is a little unsteady. Low stacks are the hot ones, and any thread may run any. */
static struct synthetic_sample make_sample(struct synthetic *store, unsigned cpu,
                                           int64_t tick_usec) {
    const struct synthetic_plan *plan = &store->plan;
    struct synthetic_sample sample = {.time_usec = tick_usec + below(store, 8), .cpu = cpu};
    sample.period = (uint64_t)NS_PER_SEC / plan->frequency_hz;
    if (plan->keeps_truth)
        sample.period += below(store, 3); /* so that a count cannot pass for a sum */
    sample.thread = below(store, plan->threads);
    sample.stack = below(store, 1 + below(store, plan->stacks));
    return sample;
}

struct slice_name synthetic_slice(struct synthetic *store, int64_t start_usec,
                                  const char *gap_cause, enum slice_flush how) {
    const struct synthetic_plan *plan = &store->plan;
    struct slice_name name = {store->sequence, start_usec};
    struct slice_writer *writer = synthetic_writer(store, start_usec, 0, gap_cause);
    uint32_t event = slice_writer_event(writer, "cpu-clock", "ns");
    AUTO_FREE uint32_t *ids = xnew(uint32_t, plan->stacks); /* 0, a root, until it is defined */

    int64_t step_usec = USEC_PER_SEC / plan->frequency_hz, end_usec = start_usec + plan->slice_usec;
    int64_t flush_usec = start_usec + SYNTHETIC_FLUSH_USEC;
    for (int64_t tick_usec = start_usec; tick_usec + 8 <= end_usec; tick_usec += step_usec) {
        if (tick_usec >= flush_usec) {
            synthetic_flush(store, writer, tick_usec, tick_usec, SLICE_WRITE);
            flush_usec += SYNTHETIC_FLUSH_USEC;
        }
        for (unsigned cpu = 0; cpu < plan->cpus; cpu += plan->has_idle_cpus ? 3 : 1) {
            struct synthetic_sample sample = make_sample(store, cpu, tick_usec);
            if (!ids[sample.stack])
                ids[sample.stack] = define_stack(writer, &store->stacks[sample.stack]);
            struct stored_sample stored = {sample.time_usec, sample.period, event,
                                           define_task(writer, sample.thread), ids[sample.stack]};
            slice_writer_sample(writer, cpu, &stored);
            store->samples++;
            if (plan->keeps_truth)
                vec_push(&store->truth, sample);
        }
    }
    synthetic_finish(store, writer, end_usec, how);
    return name;
}

struct tree *synthetic_tree(const struct synthetic *store) {
    return tree_from_directory(must(fcntl(store->fd, F_DUPFD_CLOEXEC, 0), "copy a descriptor"));
}

struct source *synthetic_source(struct tree *tree) {
    struct source *source = NULL;
    must(stored_open(tree, &(struct stored_options){}, &source, NULL), "open the store");
    return source;
}
