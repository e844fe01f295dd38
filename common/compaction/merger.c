#include "compaction/merger.h"

#include "store/packed_stacks.h"

/* These bound the memory of a compaction, and of a query of its result. */
#define MAX_NODES (PACKED_MAX_NODES / 2)
#define MAX_NAMES (CATALOG_MAX_IDS / 4)
#define MAX_TOTALS 2000000
#define MAX_CONTEXT 250000
#define MAX_INPUT_SAMPLE_BYTES (256 * MIB)

static uint32_t define_module(struct merger *merger, const struct module *module) {
    uint32_t id = slice_writer_module(merger->writer, module);
    bool is_language = module->kind == MODULE_LANGUAGE;
    if (id == merger->module_roles.len)
        vec_push(&merger->module_roles,
                 (is_language ? MODULE_ROLE_LANGUAGE : 0) | (module->is_own ? MODULE_ROLE_OWN : 0) |
                     (is_language && (module->is_own || !module->key[0]) ? MODULE_ROLE_NOTED : 0));
    return id;
}

static uint32_t copy_node(void *context, const struct catalog *from, uint32_t parent,
                          const struct stack_node *node) {
    struct merger *merger = context;
    if (node->module == UNWIND_NO_MODULE)
        return stacks_child(&merger->stacks, parent, UNWIND_NO_MODULE, 0);
    uint32_t *module = &merger->copying->modules[node->module];
    if (!*module)
        *module = define_module(merger, &from->modules.items[node->module]) + 1;
    return stacks_child(&merger->stacks, parent, *module - 1, node->offset);
}

void merger_init(struct merger *merger, struct tree *tree, const struct compaction_job *job,
                 const struct slice_name *names, size_t count, struct buffer *file) {
    int64_t first_usec = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        first_usec = MIN(first_usec, slice_since_usec(&names[i]));
    *merger = (struct merger){
        .tree = tree,
        .name = {names->sequence, MAX(names->start_usec, job->since_usec), .level = job->level,
                 .length_usec = 1},
        .since_usec = job->since_usec ?: -INT64_MAX / 4,
        .samples_since_usec = job->is_oldest ? names->start_usec : INT64_MIN,
        .origin_usec =
            round_down_usec(MAX(first_usec, job->since_usec), level_step_usec(job->level)),
        .step_usec = level_step_usec(job->level),
        .file = file,
        .samples = xreallocarray(NULL, COLUMNS_MAX_ROWS, sizeof(struct stored_sample)),
        .copier = {copy_node, merger},
    };
    merger->covered_usec = merger->complete_usec = merger->name.start_usec;
    merger->metadata.since_usec = merger->since_usec;
    merger->metadata.until_usec = INT64_MAX / 4;
    merger->coverage = (struct coverage){&merger->metadata, names->start_usec};
    stacks_init(&merger->stacks);
}

void merger_free(struct merger *merger) {
    slice_writer_free(merger->writer);
    block_reader_free(&merger->reader);
    metadata_free(&merger->metadata);
    vec_free(&merger->coverage.waiting);
    vec_free(&merger->vacancies);
    table_free(&merger->losses);
    vec_free(&merger->exits);
    table_free(&merger->readings);
    table_free(&merger->sizes);
    table_free(&merger->holdings);
    vec_free(&merger->holding_gaps);
    table_free(&merger->pids);
    table_free(&merger->places);
    stacks_free(&merger->stacks);
    vec_free(&merger->copier.lineage);
    vec_free(&merger->module_roles);
    vec_foreach(ids, &merger->stack_ids)
        vec_free(ids);
    vec_free(&merger->stack_ids);
    merge_input_free(&merger->base);
    vec_free(&merger->totals.all);
    vec_free(&merger->wall_totals.all);
    free(merger->samples);
    vec_free(&merger->spans.all);
    vec_free(&merger->intervals);
    table_free(&merger->counts);
}

void merge_ids_init(struct merge_ids *ids, const struct catalog *catalog) {
    *ids = (struct merge_ids){
        catalog, xnew(uint32_t, catalog->tasks.len), xnew(uint32_t, catalog->tasks.len),
        xnew(uint32_t, catalog->modules.len), xnew(uint32_t, catalog->nodes.len)};
}

void merge_ids_free(struct merge_ids *ids) {
    free(ids->tasks);
    free(ids->processes);
    free(ids->modules);
    free(ids->stacks);
}

int merge_input_open(struct merge_input *input, struct merger *merger, struct slice_name name,
                     struct error *err) {
    input->slice.name = name;
    input->slice.reads_context = true;
    int r = slice_open(&input->slice, merger->tree, INT64_MIN, INT64_MAX, &merger->reader, err);
    merge_ids_init(&input->ids, &input->slice.catalog);
    return r;
}

void merge_input_free(struct merge_input *input) {
    merge_ids_free(&input->ids);
    vec_free(&input->events);
    vec_free(&input->counters);
    slice_free(&input->slice);
}

bool merger_has_room(const struct merger *merger, const struct slice *slice) {
    const struct catalog *catalog = &slice->catalog;
    /* Once the clock has been set back, the order of the slices is not that of their time. */
    if (slice->name.start_usec < MAX(merger->covered_usec, merger->coverage.end_usec))
        return false;
    if (!merger->writer || slice_is_blank(slice))
        return true;
    return catalog->has_wall_time == merger->has_wall_time &&
           catalog->has_wakers == merger->has_wakers &&
           catalog->held_events == merger->held_events &&
           !catalog->counters.len == !merger->has_counters &&
           merger->stacks.nodes.len + catalog->nodes.len <= MAX_NODES &&
           merger->module_roles.len + catalog->modules.len <= MAX_NAMES &&
           merger->task_count + catalog->tasks.len <= MAX_NAMES &&
           merger->totals.all.len + merger->wall_totals.all.len + merger->holdings.len <=
               MAX_TOTALS &&
           merger->readings.all.len + merger->sizes.len + merger->context_count <= MAX_CONTEXT &&
           merger->input_bytes <= MAX_INPUT_SAMPLE_BYTES;
}

static uint32_t define_task(struct merger *merger, const struct task *task) {
    uint32_t id = slice_writer_task(merger->writer, task);
    if (merger->name.level != LEVEL_SAMPLES)
        merger->task_count = MAX(merger->task_count, (size_t)id + 1);
    return id;
}

uint32_t merger_task(struct merger *merger, struct merge_ids *ids, uint32_t id) {
    const struct task *task = catalog_task(ids->catalog, id);
    if (!task)
        return CATALOG_MAX_IDS;
    if (!ids->tasks[id])
        ids->tasks[id] = define_task(merger, task) + 1;
    return ids->tasks[id] - 1;
}

uint32_t merger_process(struct merger *merger, struct merge_ids *ids, uint32_t id) {
    const struct task *task = catalog_task(ids->catalog, id);
    if (!task)
        return CATALOG_MAX_IDS;
    if (ids->processes[id])
        return ids->processes[id] - 1;
    struct task process = *task;
    if (task->tid != task->pid) {
        process.tid = TID_OTHERS;
        process.since_usec = 0;
    }
    table_put(&merger->pids, &task->pid, NULL);
    ids->processes[id] = define_task(merger, &process) + 1;
    return ids->processes[id] - 1;
}

uint32_t merger_stack(struct merger *merger, struct merge_ids *ids, uint32_t id) {
    if (likely(id < ids->catalog->nodes.len && ids->stacks[id]))
        return ids->stacks[id];
    merger->copying = ids;
    return catalog_copy_stack(&merger->copier, ids->catalog, ids->stacks, id);
}

void merger_define_all(struct merger *merger, struct merge_ids *ids) {
    for (uint32_t id = 0; id < ids->catalog->modules.len; id++)
        if (ids->catalog->modules.items[id].path)
            ids->modules[id] = define_module(merger, &ids->catalog->modules.items[id]) + 1;
    for (uint32_t id = 0; id < ids->catalog->tasks.len; id++)
        merger_process(merger, ids, id);
    for (uint32_t id = 0; id < ids->catalog->nodes.len; id++)
        merger_stack(merger, ids, id);
}

void merger_define_events(struct merger *merger, struct merge_input *input) {
    const struct catalog *catalog = &input->slice.catalog;
    vec_foreach(event, &catalog->events)
        vec_push(&input->events, slice_writer_event(merger->writer, event->name ?: "[unknown]",
                                                    event->unit ?: "events"));
    vec_foreach(counter, &catalog->counters)
        vec_push(&input->counters,
                 counter->name ? slice_writer_counter(merger->writer, counter) : CATALOG_MAX_IDS);
}

static void start_writer(struct merger *merger, const char *gap_cause, bool continues) {
    merger->writer =
        slice_writer_new(&(struct slice_start){merger->name, 0, "", gap_cause, continues});
}

/* `until_usec` is just after something that the slice holds. */
static void extend(struct merger *merger, const struct slice *slice, int64_t until_usec) {
    until_usec = MIN(until_usec, slice_until_usec(&slice->name));
    merger->name.length_usec = MAX(merger->name.length_usec, until_usec - merger->name.start_usec);
}

static void add_extent(struct merger *merger, const struct slice *slice) {
    struct slice_name *name = &merger->name;
    name->later_slices = slice_last_sequence(&slice->name) - name->sequence;
    name->late_usec = MAX(name->late_usec, name->start_usec - MAX(slice_since_usec(&slice->name),
                                                                  merger->since_usec));
    extend(merger, slice, slice->name.level ? INT64_MAX : slice->name.start_usec + 1);
    extend(merger, slice, slice->end_usec);
    vec_foreach(file, &slice->files) {
        merger->input_bytes += name->level == LEVEL_SAMPLES ? file->contents.bytes.left : 0;
        vec_foreach(entry, &file->index.blocks)
            extend(merger, slice, MIN(entry->last_usec, INT64_MAX - 1) + 1);
    }
}

static void add_incidents(struct merger *merger, const struct slice *slice) {
    const struct catalog *catalog = &slice->catalog;
    bool has_instants = merger->name.level == LEVEL_SAMPLES;
    vec_foreach(vacancy, &catalog->vacancies) {
        if (merger->vacancies.len &&
            vec_last(&merger->vacancies)->until_usec == vacancy->since_usec)
            vec_last(&merger->vacancies)->until_usec = vacancy->until_usec;
        else if (vacancy->until_usec > merger->since_usec)
            vec_push(&merger->vacancies, *vacancy);
    }
    vec_foreach(loss, &catalog->losses) {
        struct merged_loss_key key = {
            has_instants ? loss->time_usec : round_down_usec(loss->time_usec, merger->step_usec),
            loss->kind, strings_intern(&merger->metadata.text, loss->cause)};
        if (loss->time_usec >= merger->since_usec)
            table_put(&merger->losses, &key, NULL)->count += loss->count;
        extend(merger, slice, loss->time_usec + 1);
    }
    vec_foreach(exit, &catalog->exits) {
        if (exit->time_usec >= merger->since_usec &&
            (has_instants || exit->tid == 0 || exit->tid == exit->pid))
            vec_push(&merger->exits, *exit);
        extend(merger, slice, exit->time_usec + 1);
    }
}

static void add_context(struct merger *merger, const struct slice *slice) {
    vec_foreach(stored, &slice->catalog.readings) {
        struct context_reading reading = *stored;
        extend(merger, slice, reading.until_usec);
        if (reading_last_usec(&reading) < merger->since_usec)
            continue;
        if (merger->name.level == LEVEL_SAMPLES) {
            slice_writer_reading(merger->writer, &reading);
            merger->context_count++;
        } else {
            reading.cgroup = strings_keep(&merger->metadata.text, reading.cgroup);
            reading_sums_add(&merger->readings, &reading, merger->step_usec);
        }
    }
    vec_foreach(size, &slice->catalog.sizes)
        extend(merger, slice, size->time_usec + 1);
    merge_memory_records(merger, &slice->catalog);
    vec_foreach(death, &slice->catalog.deaths) {
        extend(merger, slice, death->time_usec + 1);
        if (death->time_usec < merger->since_usec)
            continue;
        slice_writer_death(merger->writer, death);
        merger->context_count++;
    }
}

void merger_add_records(struct merger *merger, struct merge_input *input) {
    const struct slice *slice = &input->slice;
    const struct catalog *catalog = &slice->catalog;
    merger->input_count++;
    add_extent(merger, slice);
    coverage_add_slice(&merger->coverage, slice);
    if (slice_is_blank(slice))
        return;
    if (!merger->writer) {
        start_writer(merger, catalog->gap_cause ?: "",
                     catalog->continues && slice->name.start_usec == merger->name.start_usec);
        merger->has_wall_time = catalog->has_wall_time;
        merger->has_wakers = catalog->has_wakers;
        merger->has_counters = catalog->counters.len;
        merger->held_events = catalog->held_events;
        slice_writer_begin_holdings(merger->writer, catalog->held_events);
        if (catalog->has_wall_time)
            slice_writer_begin_wall(merger->writer, catalog->has_wakers);
    }
    merger->covered_usec = catalog->covered_usec;
    merger->complete_usec = catalog->complete_usec;
    merger_define_events(merger, input);
    vec_foreach(place, &catalog->places)
        table_put(&merger->places, &place->cpu, NULL)->place = *place;
    add_incidents(merger, slice);
    add_context(merger, slice);
}

void merger_note_damage(struct merger *merger, const struct block_entry *entry) {
    metadata_add_partial_gap(&merger->metadata, entry->first_usec,
                             MIN(entry->last_usec, INT64_MAX - 1) + 1, DAMAGE_GAP);
}

size_t merger_read_samples(struct merger *merger, const struct merge_input *input,
                           const struct slice_file *file, const struct block_entry *entry) {
    int count = samples_decode(block_file_read(file->contents.bytes, entry, &merger->reader),
                               entry->first_usec, merger->samples);
    if (count < 0)
        merger_note_damage(merger, entry);
    size_t kept = 0;
    for (int i = 0; i < count; i++)
        if (merger->samples[i].time_usec >= merger->samples_since_usec &&
            merger->samples[i].time_usec < input->slice.limit_usec)
            merger->samples[kept++] = merger->samples[i];
    return kept;
}

size_t merger_read_spans(struct merger *merger, const struct slice_file *file,
                         const struct block_entry *entry) {
    if (spans_decode(block_file_read(file->contents.bytes, entry, &merger->reader),
                     entry->first_usec, &merger->spans) >= 0)
        return merger->spans.all.len;
    merger_note_damage(merger, entry);
    return merger->spans.all.len = 0;
}

void merger_begin_file(struct merger *merger) {
    if (!merger->writer)
        start_writer(merger, NULL, false);
}

/* Samples that still waited at the very end may be in the next slice, so they are no gap yet. */
static void write_gaps(struct merger *merger) {
    struct coverage *coverage = &merger->coverage;
    if (coverage->waiting.len && merger->complete_usec < merger->covered_usec)
        coverage->waiting.len--;
    merger->metadata.until_usec = MAX(coverage->end_usec, merger->name.start_usec);
    coverage_finish(coverage, NULL, NULL);
    metadata_finish(&merger->metadata);
    vec_foreach(gap, &merger->metadata.gaps)
        slice_writer_gap(merger->writer, gap->since_usec, gap->until_usec, gap->partial,
                         gap->cause);
}

struct slice_name merger_finish(struct merger *merger) {
    struct slice_writer *writer = merger->writer;
    write_gaps(merger);
    vec_foreach(place, &merger->places)
        slice_writer_places(writer, &place->place, 1);
    vec_foreach(vacancy, &merger->vacancies)
        slice_writer_vacant(writer, vacancy->since_usec, vacancy->until_usec);
    vec_foreach(loss, &merger->losses)
        slice_writer_loss(writer, loss->key.time_usec, loss->key.kind, loss->count,
                          strings_text(&merger->metadata.text, loss->key.cause));
    vec_foreach(exit, &merger->exits) {
        if (merger->name.level == LEVEL_SAMPLES || table_find(&merger->pids, &exit->pid))
            slice_writer_exit(writer, exit->time_usec, exit->pid, exit->tid);
    }
    vec_foreach(reading, &merger->readings.all)
        slice_writer_reading(writer, &reading->sum);
    merge_write_memory_records(merger);
    slice_writer_finish_file(writer, merger->covered_usec, merger->complete_usec, merger->file);
    return merger->name;
}
