#include "export/snapshot/import.h"

#include "export/snapshot/debug.h"
#include "export/snapshot/jit.h"
#include "query/sources/imported.h"
#include "store/slice_writer.h"

/* A slice is held in memory until it is whole. */
#define SLICE_MAX_SAMPLES 250000
#define SLICE_MAX_DEFINITIONS 250000

/* Idle minutes have slices too, so a damaged timestamp must not be believed. */
#define MAX_DAYS 366

/* An id in the slice with that sequence number. */
struct slice_id {
    uint64_t sequence;
    uint32_t id;
};

struct imported_module {
    uint32_t key;     /* the source's */
    struct code code; /* with the key that its table has in the file */
    VEC(uint64_t) offsets;
    struct slice_id known;
};

struct importer {
    struct source *source;
    const struct profile *profile;
    struct archive_writer *archive;
    struct output *output;
    TABLE(struct imported_module) modules;
    struct arena keys;
    struct snapshot_jit jit;
    struct snapshot_code code;

    struct slice_name name;
    struct slice_writer *slice;
    struct slice_id *tasks, *stacks; /* by label and by path */
    VEC(struct unwind_frame) frames;
    VEC(struct timed_loss) losses; /* both have the earliest last */
    VEC(struct exit_time) exits;
};

static void add_file(struct importer *importer, const char *path, const struct buffer *bytes) {
    archive_add(importer->archive, path, cursor_over(bytes->data, bytes->len),
                &importer->output->pending);
}

/* Only the addresses that were sampled are named, and what the code in the file calls. */
static int pack_names(struct importer *importer, struct imported_module *module,
                      struct error *err) {
    struct code code;
    importer->source->ops->load(importer->source, module->key, &code);
    module->code = code;
    if (!code.image)
        return 0;
    AUTO_FREE char *name = snapshot_imported_key(module->key);
    AUTO_FREE char *path = xasprintf(IMAGES_DIR "/%s", name);
    const char *key = basename(arena_copy_text(&importer->keys, path, strlen(path)));
    module->code.module.key = key;

    const struct snapshot_image_code *kept = snapshot_code_find(&importer->code, key);
    size_t frame_count = module->offsets.len;
    vec_foreach(target, &kept->targets)
        vec_push(&module->offsets, *target);
    AUTO(buffer_free) struct buffer file = {};
    int r = image_build_excerpt(code.image, code.bias, module->offsets.items, module->offsets.len,
                                &file, err);
    if (r < 0)
        return r;
    add_file(importer, path, &file);
    if (code.module.kind == MODULE_FILE)
        snapshot_debug_pack(importer->source, &code, key, module->offsets.items, frame_count, kept,
                            importer->archive, importer->output);
    return output_flush(importer->output, err);
}

static int pack_modules(struct importer *importer, struct error *err) {
    vec_foreach(place, &importer->profile->places) {
        if (place->key.module == UNWIND_NO_MODULE)
            continue;
        struct imported_module *module = table_put(&importer->modules, &place->key.module, NULL);
        vec_push(&module->offsets, place->key.offset);
    }
    int r = 0;
    for (size_t i = 0; r >= 0 && i < importer->modules.len; i++)
        r = pack_names(importer, &importer->modules.items[i], err);
    return r;
}

static int compare_losses_backwards(const void *a, const void *b, void *context) {
    return COMPARE(((const struct timed_loss *)b)->time_usec,
                   ((const struct timed_loss *)a)->time_usec);
}

static int compare_exits_backwards(const void *a, const void *b, void *context) {
    return COMPARE(((const struct exit_time *)b)->time_usec,
                   ((const struct exit_time *)a)->time_usec);
}

/* What was lost at no known time is stored at the window's end. */
static void gather_incidents(struct importer *importer) {
    const struct metadata *metadata = &importer->profile->metadata;
    vec_foreach(total, &metadata->losses) {
        struct timed_loss rest = {metadata->until_usec - 1, *total};
        vec_foreach(loss, &metadata->timed_losses) {
            if (memcmp(&loss->loss.key, &total->key, sizeof(total->key)) == 0)
                rest.loss.count -= vec_push(&importer->losses, *loss)->loss.count;
        }
        if (rest.loss.count)
            vec_push(&importer->losses, rest);
    }
    vec_foreach(exit, &metadata->exits)
        vec_push(&importer->exits, *exit);
    vec_sort(&importer->losses, compare_losses_backwards, NULL);
    vec_sort(&importer->exits, compare_exits_backwards, NULL);
}

static void begin_slice(struct importer *importer, int64_t start_usec) {
    importer->name = (struct slice_name){importer->name.sequence + 1, start_usec};
    importer->slice = slice_writer_new(&(struct slice_start){importer->name, 0, "", ""});
}

/* Ends the slice, and begins the next there. */
static int turn_slice(struct importer *importer, int64_t end_usec, struct error *err) {
    while (importer->losses.len && vec_last(&importer->losses)->time_usec < end_usec) {
        const struct timed_loss *lost = &importer->losses.items[--importer->losses.len];
        slice_writer_loss(importer->slice, lost->time_usec, lost->loss.key.kind, lost->loss.count,
                          strings_text(&importer->profile->metadata.text, lost->loss.key.cause));
    }
    while (importer->exits.len && vec_last(&importer->exits)->time_usec < end_usec) {
        const struct exit_time *exit = &importer->exits.items[--importer->exits.len];
        slice_writer_exit(importer->slice, exit->time_usec, exit->key.pid, exit->key.tid);
    }
    AUTO(buffer_free) struct buffer file = {};
    char path[SLICE_PATH_BYTES];
    slice_writer_finish_file(importer->slice, end_usec, end_usec, &file);
    slice_file_path(importer->name, path);
    add_file(importer, path, &file);
    slice_writer_free(importer->slice);
    begin_slice(importer, end_usec);
    return output_pause(importer->output, err);
}

/* Moves on to the slice that holds `time_usec`. */
static int advance(struct importer *importer, int64_t time_usec, struct error *err) {
    int r = 0;
    while (r >= 0 && time_usec >= importer->name.start_usec + STORE_SLICE_USEC)
        r = turn_slice(importer, importer->name.start_usec + STORE_SLICE_USEC, err);
    return r;
}

static bool is_stale(const struct importer *importer, struct slice_id *known) {
    return TAKE(known->sequence, importer->name.sequence) != importer->name.sequence;
}

static uint32_t slice_module(struct importer *importer, struct place place) {
    struct imported_module *module = table_find(&importer->modules, &place.module);
    if (!module)
        return UNWIND_NO_MODULE;
    if (module->code.jit) {
        struct module stored = snapshot_jit_add(&importer->jit, &module->code, place.offset);
        return slice_writer_module(importer->slice, &stored);
    }
    if (is_stale(importer, &module->known))
        module->known.id = slice_writer_module(importer->slice, &module->code.module);
    return module->known.id;
}

static uint32_t slice_stack(struct importer *importer, uint32_t path) {
    const struct profile *profile = importer->profile;
    struct slice_id *known = &importer->stacks[path];
    if (!is_stale(importer, known))
        return known->id;
    bool truncated = false;
    importer->frames.len = 0;
    for (; path != PATH_ROOT; path = profile_path(profile, path)->parent) {
        const struct code_location *location =
            profile_location(profile, profile_path(profile, path)->location);
        struct place place = profile_place(profile, location);
        truncated = location->flags & LOCATION_MARKER;
        if (!truncated)
            vec_push(&importer->frames, {place.offset, slice_module(importer, place)});
    }
    return known->id = slice_writer_stack(importer->slice, importer->frames.items,
                                          importer->frames.len, truncated);
}

static uint32_t slice_task(struct importer *importer, uint32_t id) {
    const struct profile *profile = importer->profile;
    const struct label *label = profile_label(profile, id);
    struct slice_id *known = &importer->tasks[id];
    if (is_stale(importer, known))
        known->id = slice_writer_task(importer->slice,
                                      &(struct task){label->pid, label->tid, label->since_usec,
                                                     profile_text(profile, label->comm),
                                                     profile_text(profile, label->cgroup)});
    return known->id;
}

static int add_sample(void *context, const struct spooled *sample, struct error *err) {
    struct importer *importer = context;
    const struct metadata *metadata = &importer->profile->metadata;
    int64_t time_usec = CLAMP(sample->time_usec, metadata->since_usec, metadata->until_usec - 1);
    int r = advance(importer, time_usec, err);
    struct slice_load load = slice_writer_load(importer->slice);
    if (r >= 0 &&
        (load.unwritten_samples >= SLICE_MAX_SAMPLES || load.definitions >= SLICE_MAX_DEFINITIONS))
        r = turn_slice(importer, time_usec, err);
    struct stored_sample stored = {time_usec, sample->period, sample->key.event,
                                   slice_task(importer, sample->key.label)};
    stored.stack = slice_stack(importer, sample->key.stack);
    slice_writer_sample(importer->slice, sample->key.cpu, &stored);
    return r;
}

static int pack_slices(struct importer *importer, struct error *err) {
    const struct metadata *metadata = &importer->profile->metadata;
    gather_incidents(importer);
    begin_slice(importer, metadata->since_usec);
    /* Under the events as they were recorded, and not as a query merges them. */
    int r = spool_replay(importer->profile->spool, add_sample, importer, err);
    if (r >= 0)
        r = advance(importer, metadata->until_usec - 1, err);
    return r < 0 ? r : turn_slice(importer, metadata->until_usec, err);
}

int snapshot_import(struct source *source, const struct profile *profile,
                    enum snapshot_code_choice code, struct archive_writer *archive,
                    struct output *output, struct error *err) {
    const struct metadata *metadata = &profile->metadata;
    if (metadata->since_usec < 0 ||
        metadata->until_usec - metadata->since_usec > USEC_PER_SEC * 86400 * MAX_DAYS)
        return error_set(err, ERROR_LIMIT,
                         "the recording starts before 1970 or spans over %d days; choose a window",
                         MAX_DAYS);
    AUTO_FREE struct slice_id *tasks = xnew(struct slice_id, profile->labels.len);
    AUTO_FREE struct slice_id *stacks = xnew(struct slice_id, profile->paths.len);
    struct importer importer = {source, profile, archive, output, .tasks = tasks, .stacks = stacks};
    AUTO(buffer_free) struct buffer notes = {};
    imported_encode(metadata, &notes);
    add_file(&importer, IMPORT_FILE, &notes);
    snapshot_code_pack(&importer.code, code, source, profile, output->observer, archive,
                       &output->pending);
    int r = pack_modules(&importer, err);
    if (r >= 0)
        r = pack_slices(&importer, err);
    snapshot_jit_pack(&importer.jit, archive, &output->pending);

    snapshot_jit_free(&importer.jit);
    snapshot_code_free(&importer.code);
    vec_foreach(module, &importer.modules)
        vec_free(&module->offsets);
    table_free(&importer.modules);
    arena_free(&importer.keys);
    slice_writer_free(importer.slice);
    vec_free(&importer.frames);
    vec_free(&importer.losses);
    vec_free(&importer.exits);
    return r;
}
