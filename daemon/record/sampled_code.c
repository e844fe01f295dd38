#include "record/sampled_code.h"

#include "elf/cfi.h"

/* A file's busy functions are met at once, and its rare ones keep coming. So the pause between two
 * reads of it grows. */
#define FIRST_PAUSE_NS NS_PER_SEC
#define LONGEST_PAUSE_NS (16 * NS_PER_SEC)
#define RETRY_NS (5 * NS_PER_SEC)
#define AWAIT_NS (2 * NS_PER_SEC)

/* Of one job; of all that is wanted or being read; and of what may wait for the disk with it. */
#define JOB_MAX_BYTES MIB
#define WAITING_MAX_BYTES (16 * MIB)
#define OUTPUT_MAX_BYTES MIB

/* Of the code of the files that are being sampled, and so of one file: a part of the session. */
#define SESSION_PART 8
#define KNOWN_MAX_BYTES (256 * MIB)

/* After this many slices a file's functions are offered again, in case a write has failed. */
#define MAX_SLICES_KNOWN 60

static size_t max_bytes(const struct sampled_code *code) {
    return MIN((code->session_bytes ?: UINT64_MAX) / SESSION_PART, KNOWN_MAX_BYTES);
}

static void forget_functions(struct sampled_code *code, struct sampled_image *image) {
    table_free(&image->known);
    code->known_bytes -= TAKE(image->known_bytes, 0);
}

static void image_free(struct sampled_code *code, struct sampled_image *image) {
    forget_functions(code, image);
    free(image->table_key);
    code_pieces_free(&image->wanted);
    image_request_unref(image->request);
    code_job_free(image->job);
}

void sampled_code_free(struct sampled_code *code) {
    vec_foreach(image, &code->images)
        image_free(code, image);
    table_free(&code->images);
    vec_foreach(read, &code->read)
        code_addition_free(&read->addition);
    vec_free(&code->read);
    vec_free(&code->noted_stacks);
}

/* A file's lease is renewed for as long as its functions are taken to be in it. */
void sampled_code_begin_slice(struct sampled_code *code, uint64_t sequence) {
    for (size_t i = code->images.len; i-- > 0;) {
        struct sampled_image *image = &code->images.items[i];
        image->is_leased = false;
        if (image->job || image->request ||
            (image->last_sequence + 1 == sequence &&
             sequence - image->first_sequence < MAX_SLICES_KNOWN))
            continue;
        image_free(code, image);
        table_remove(&code->images, image);
    }
    code->sequence = sequence;
    code->noted_stacks.len = 0;
}

static struct sampled_image *image_of(struct sampled_code *code, const struct live_module *module) {
    uint64_t serial = image_serial(module->image);
    bool is_new;
    struct sampled_image *image = table_put(&code->images, &serial, &is_new);
    if (is_new) {
        image->table_key = xstrdup(image_request_key(module->image_request));
        image->first_sequence = code->sequence;
    }
    image->last_sequence = code->sequence;
    return image;
}

void sampled_code_note(struct sampled_code *code, const struct modules *modules,
                       const struct unwind_frame *frames, size_t count,
                       const struct record_origin *origin) {
    const struct live_module *module = NULL;
    for (; count && frames->module != UNWIND_NO_MODULE; count--, frames++) {
        module = &modules->all.items[frames->module & ~MODULE_ID_IS_OWN];
        if (module->kind != MODULE_LANGUAGE)
            break;
    }
    struct image_extent extent;
    if (!module || module->kind != MODULE_FILE || !module->image ||
        !image_find_extent(module->image, frames->offset, &extent))
        return;
    struct sampled_image *image = image_of(code, module);
    if (table_find(&image->known, &extent.offset) || extent.size_bytes > CODE_PIECE_MAX_BYTES ||
        image->wanted_bytes >= JOB_MAX_BYTES || code->waiting_bytes >= WAITING_MAX_BYTES ||
        code->known_bytes + extent.size_bytes > max_bytes(code))
        return;
    table_intern(&image->known, &extent.offset);
    vec_push(&image->wanted.all, {extent.offset, .size_bytes = extent.size_bytes});
    image->known_bytes += extent.size_bytes;
    image->wanted_bytes += extent.size_bytes;
    code->known_bytes += extent.size_bytes;
    code->waiting_bytes += extent.size_bytes;
    image->wanted_ns = image->request ? image->wanted_ns : origin->time_ns;
    image_request_unref(TAKE(image->request, image_request_ref(module->image_request)));
    image->pid = origin->pid;
    image->tid = origin->tid;
}

static void start_job(const struct sampled_code *code, struct sampled_image *image,
                      int64_t now_ns) {
    code_pieces_sort(&image->wanted);
    image->job = code_job_start(image->request, image->pid, image->tid,
                                code->owner.is_ordinary ? code->owner.uid : FILE_ACCESS_ANYONE,
                                &image->wanted);
    image_request_unref(TAKE_PTR(image->request));
    image->job_bytes = TAKE(image->wanted_bytes, 0);
    image->job_wanted_ns = image->wanted_ns;
    image->started_ns = now_ns;
    image->pause_ns = CLAMP(4 * image->pause_ns, FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
    image->next_ns = now_ns + image->pause_ns;
}

/* After a failure, the next new stack in each function has it read by way of its own process. */
static void collect(struct sampled_code *code, struct sampled_image *image) {
    struct read_code read = {.size_bytes = image->job_bytes};
    struct code_addition *addition = &read.addition;
    int r = image->job ? code_job_take(image->job, &addition->pieces, &addition->readers)
                       : -EINPROGRESS;
    if (r == -EINPROGRESS)
        return;
    code_job_free(TAKE_PTR(image->job));
    if (r < 0) {
        forget_functions(code, image);
        image->next_ns = monotonic_ns() + RETRY_NS;
        code->waiting_bytes -= read.size_bytes;
        return;
    }
    addition->key = xstrdup(image->table_key);
    addition->max_bytes = max_bytes(code);
    vec_push(&code->read, read);
}

void sampled_code_read(struct sampled_code *code) {
    int64_t now_ns = code->waiting_bytes ? monotonic_ns() : 0;
    for (size_t i = 0; code->waiting_bytes && i < code->images.len; i++) {
        struct sampled_image *image = &code->images.items[i];
        collect(code, image);
        if (image->request && !image->job && now_ns >= image->next_ns)
            start_job(code, image, now_ns);
    }
}

/* A job may end between the two looks at it, and the next for its file is then due at once. */
bool sampled_code_awaits(struct sampled_code *code, int64_t time_ns) {
    int64_t now_ns = monotonic_ns();
    bool any = false;
    vec_foreach(image, &code->images) {
        bool is_awaited = false;
        for (int look = 0; look < 2 && !is_awaited; look++) {
            collect(code, image);
            if (image->request && !image->job && image->wanted_ns <= time_ns)
                start_job(code, image, now_ns);
            is_awaited = image->job && image->job_wanted_ns <= time_ns &&
                         now_ns - image->started_ns < AWAIT_NS && code_job_await(image->job);
        }
        any |= is_awaited;
    }
    return any;
}

void sampled_code_flush(struct sampled_code *code, struct slice_output *output,
                        struct slice_part *part) {
    vec_foreach(image, &code->images) {
        collect(code, image);
        if (!TAKE(image->is_leased, true))
            vec_push(&part->code, {xstrdup(image->table_key)});
    }
    size_t output_bytes = code->read.len ? slice_output_status(output).waiting_bytes : 0;
    while (code->read.len && output_bytes < OUTPUT_MAX_BYTES) {
        struct read_code *read = &code->read.items[--code->read.len];
        vec_push(&part->code, read->addition);
        output_bytes += read->size_bytes;
        code->waiting_bytes -= read->size_bytes;
    }
}
