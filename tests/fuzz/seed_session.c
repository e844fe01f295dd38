/* Stored sessions as seeds: each as a bundle, and as the snapshot file that is made of it. */
#include "../unit/synthetic.h"
#include "base/file.h"
#include "compaction/compact.h"
#include "questions.h"
#include "seeds.h"
#include "store/marks.h"

#define AT(usec) (SYNTHETIC_START_USEC + (usec))
#define JIT_KEY "jit-1000-1"

struct walk {
    struct tree *tree;
    const char *path;
    struct buffer *bundle;
};

static void put_entry(void *context, const char *name) {
    const struct walk *walk = context;
    AUTO_FREE char *path = xasprintf("%s%s%s", walk->path, walk->path[0] ? "/" : "", name);
    AUTO(tree_file_release) struct tree_file file = {};
    struct walk below = {walk->tree, path, walk->bundle};
    if (walk->tree->ops->open(walk->tree, path, &file) >= 0)
        bundle_put(walk->bundle, path, file.bytes);
    else
        walk->tree->ops->list(walk->tree, path, put_entry, &below);
}

static void put_window(struct buffer *bundle, const struct archive_info *info) {
    AUTO(buffer_free) struct buffer window = {};
    buffer_put(&window, (int64_t[]){info->since_usec, info->until_usec}, 16);
    static const char *const texts[] = {"web", "it was paused", "host", "6.1", "x86_64"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        buffer_put_string(&window, texts[i]);
    bundle_put(bundle, "window", bytes_of(&window));
}

static void seed_source(struct source *source) {
    AUTO(buffer_free) struct buffer file = {}, bundle = {};
    AUTO_JSON json_object *parameters = json_tokener_parse("{'file':true}");
    put_call(source, "Snapshot", parameters, &file);
    seed_after("snapshot", 0, bytes_of(&file));

    AUTO_CLOSE int fd = file_of(bytes_of(&file));
    struct walk walk = {NULL, "", &bundle};
    struct archive_info info;
    struct error err;
    require(archive_open(fd, "a seed", &walk.tree, &info, &err) >= 0, "%s", err.message);
    const char *names[] = {IMAGES_DIR, DEBUG_DIR, IMPORT_FILE, MARKS_FILE, SLICES_DIR};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        put_entry(&walk, names[i]);
    walk.tree->ops->free(walk.tree);

    for (uint8_t question = 0; question < question_count; question++)
        seed_after("segments", question, bytes_of(&bundle));
    put_window(&bundle, &info);
    for (uint8_t question = 0; question < question_count; question++)
        seed_after("snapshot", question, bytes_of(&bundle));
}

static uint32_t define_stack(struct slice_writer *writer) {
    static const struct module modules[] = {
        {MODULE_ANONYMOUS, "/tmp/perf-1000.map", JIT_KEY, "", 35},
        {MODULE_NAMED, "[bpf]", "bpf_prog_1", ""},
        {MODULE_FILE, "/lib/gone.so", "", "the file was not found"},
        {MODULE_FILE, "/usr/bin/python3", "", "", .is_own = true},
        {MODULE_LANGUAGE, "/lib/python3/threading.py", "Condition.wait", "", 0, LANGUAGE_PYTHON, 9},
        {MODULE_LANGUAGE, "/srv/shop.py", "<lambda>", "", 0, LANGUAGE_PYTHON, 3},
        {MODULE_LANGUAGE, "/srv/shop.py", "<lambda>", "", 0, LANGUAGE_PYTHON, 4},
        {MODULE_LANGUAGE, "", "", "its code was freed", 0, LANGUAGE_JAVA},
        {MODULE_LANGUAGE, "", "", "it is too new", 0, LANGUAGE_RUBY, .is_own = true},
    };
    struct unwind_frame frames[ARRAY_LEN(modules) + 1] = {{0, UNWIND_NO_MODULE}};
    for (size_t i = 0; i < ARRAY_LEN(modules); i++)
        frames[i + 1] =
            (struct unwind_frame){JIT_ADDRESS, slice_writer_module(writer, &modules[i])};
    return slice_writer_stack(writer, frames, ARRAY_LEN(frames), true);
}

static void write_memory(struct slice_writer *writer, int64_t start_usec, uint32_t task,
                         uint32_t stack) {
    slice_writer_begin_holdings(writer, (1U << HOLDING_EVENTS) - 1);
    for (uint32_t event = 0; event < HOLDING_EVENTS; event++) {
        for (uint32_t change = 0; change < HOLDING_CHANGES; change++) {
            bool is_take = change < CHANGE_RELEASE;
            struct holding_key key = {start_usec + (is_take ? 0 : 500), start_usec, event, event,
                                      change};
            slice_writer_holding(
                writer, &(struct stored_holding){key, task, stack, 1, is_take ? MIB : KIB});
        }
    }
    slice_writer_holding_gap(writer, &(struct holding_gap){HOLDING_HEAP, start_usec + 700,
                                                           start_usec + 800, "it was slow"});
    struct task process = {1000, 1000, AT(0), "t0", "/web"};
    for (int64_t i = 0; i < 6; i++)
        slice_writer_size(writer, &process,
                          &(struct process_size){start_usec + 150 * i, (uint64_t)i * GIB, MIB, KIB,
                                                 .has_ended = i == 5});
    slice_writer_death(writer, &(struct death){start_usec + 750, process, 9, 0, true});
}

/* What the plan of a synthetic session has none of. */
static void write_the_rest(struct synthetic *store, int64_t start_usec) {
    struct slice_writer *writer = synthetic_writer(store, start_usec, 1000, "it was stopped");
    uint32_t task =
        slice_writer_task(writer, &(struct task){1000, 1001, AT(0), "t1", "/web", "t1: idle"});
    uint32_t stack = define_stack(writer), event = slice_writer_event(writer, "faults", "events");
    slice_writer_sample(writer, 1, &(struct stored_sample){start_usec - 5, 9, event, task, stack});
    slice_writer_begin_wall(writer, true);
    for (enum wall_state state = 0; state < WALL_STATES; state++)
        slice_writer_span(writer, 1,
                          &(struct stored_span){start_usec, start_usec + 900, 250000, task, stack,
                                                state, state == WALL_BLOCKED});
    for (enum waker_kind kind = 0; kind <= WAKER_INTERRUPT; kind++) {
        int64_t since_usec = start_usec + 2000 + 100 * (int64_t)kind;
        struct stored_waker waker = {kind, task, stack};
        struct stored_span span = {since_usec, since_usec + 50, 50000, task, stack, WALL_BLOCKED};
        span.began_usec = kind % 2 ? since_usec : 0;
        span.waker = kind % 2 ? span.waker : waker;
        span.cause = kind == WAKER_DISK ? WAIT_DISK : WAIT_PLAIN;
        slice_writer_span(writer, 0, &span);
        slice_writer_wakeup(writer, 1001, kind ? since_usec : AT(0), since_usec + 60, &waker);
    }
    static const struct counter counters[] = {
        {"task-clock", "ns", 1},
        {"cycles", "events", 1},
        {"instructions", "events", 1},
        {"power/energy-pkg/", "Joules", 0.25, COUNTER_PER_PACKAGE | COUNTER_GAUGE},
    };
    slice_writer_places(writer, (struct cpu_place[]){{0, 0, 0}, {1, 1, -1}}, 2);
    for (size_t i = 0; i < ARRAY_LEN(counters); i++) {
        uint32_t owner = counters[i].flags ? COUNT_MACHINE : i == 1 ? COUNT_NOBODY : task;
        slice_writer_count(writer, 1,
                           &(struct stored_count){slice_writer_counter(writer, &counters[i]), owner,
                                                  500, 100, 100 - i});
    }
    slice_writer_end_interval(writer, start_usec, start_usec + USEC_PER_SEC);
    write_memory(writer, start_usec, task, stack);
    slice_writer_exit(writer, start_usec + 950, 1000, 0);
    slice_writer_loss(writer, start_usec + 10, LOSS_SAMPLES, 3, "a ring was full");
    slice_writer_gap(writer, start_usec + 1000, start_usec + 2000, false, "it was paused");
    synthetic_flush(store, writer, start_usec + USEC_PER_SEC, start_usec + 1500, SLICE_WRITE);
    slice_writer_free(writer);

    AUTO(buffer_free) struct buffer log = {};
    AUTO_CLOSE int images = file_make_dir(store->fd, IMAGES_DIR);
    put_jit_log(&log, "jit-999-1");
    AUTO(catalog_free) struct catalog marks = {};
    AUTO(buffer_free) struct buffer file = {};
    vec_push(&marks.marks, {AT(10), "deploy"});
    marks_encode(&marks, &file);
    require(file_replace(images, JIT_KEY, log.data, log.len) >= 0 &&
                file_replace(store->fd, MARKS_FILE, file.data, file.len) >= 0,
            "cannot write to %s", store->path);
}

/* The reader of format 1 takes from each file only the kinds of block that belong there. */
static void seed_format_1(const struct synthetic *store, struct slice_name name) {
    AUTO(buffer_free) struct buffer file = {}, bundle = {};
    char path[SLICE_PATH_BYTES];
    slice_file_path(name, path);
    require(file_read(store->fd, path, MIB, &file) >= 0, "cannot read %s", path);
    static const char *const names[] = {TASKS_FILE, CPU_FILE_PREFIX "0"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        slice_path(name, names[i], path);
        bundle_put(&bundle, path, bytes_of(&file));
    }
    for (uint8_t question = 0; question < question_count; question++)
        seed_after("segments", question, bytes_of(&bundle));
}

/* The last slice, at each level. */
static void seed_compacted(struct synthetic *store) {
    struct tree *tree = synthetic_tree(store);
    AUTO(vec_free) struct slice_names names = {};
    require(slice_list(tree, &names, NULL) >= 0, "cannot list %s", store->path);
    for (enum slice_level level = LEVEL_SAMPLES; level < LEVELS; level++) {
        struct compaction_job job = {level, {vec_last(&names.all), 1}};
        AUTO(buffer_free) struct buffer file = {}, bundle = {};
        struct slice_name name;
        char path[SLICE_PATH_BYTES];
        require(compact(tree, &job, &name, &file, NULL) >= 0, "cannot compact %s", store->path);
        slice_file_path(name, path);
        bundle_put(&bundle, path, bytes_of(&file));
        for (uint8_t question = 0; question < question_count; question++)
            seed_after("segments", question, bytes_of(&bundle));
    }
    tree->ops->free(tree);
}

void seed_sessions(void) {
    struct synthetic_plan plan = {.seed = 1,
                                  .cpus = 2,
                                  .threads = 5,
                                  .functions = 10,
                                  .stacks = 4,
                                  .depth = 3,
                                  .frequency_hz = 100,
                                  .slice_usec = 100000};
    struct synthetic store;
    synthetic_init(&store, ".", &plan);
    seed_format_1(&store, synthetic_slice(&store, AT(0), "", SLICE_CLOSE));
    write_the_rest(&store, AT(USEC_PER_SEC));
    seed_compacted(&store);
    AUTO(source_freep) struct source *source = synthetic_source(synthetic_tree(&store));
    seed_source(source);
    require(rename(store.path, "session") == 0, "cannot keep %s", store.path);
    synthetic_free(&store);
}

void seed_import(const char *path) {
    AUTO(source_freep) struct source *source = NULL;
    struct error err;
    require(input_open(path, &(struct input_options){}, &source, &err) >= 0, "%s", err.message);
    seed_source(source);
}
