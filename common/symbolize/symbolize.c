/* The steps that touch every node or read a file run on all workers. Only the distinct addresses
 * and the distinct functions, which are few, pass through one thread. */
#include "symbolize/symbolize.h"

#include "base/path.h"
#include "base/text.h"
#include "elf/demangle.h"
#include "elf/folded.h"
#include "runtime/jit_names.h"
#include "symbolize/folded_frames.h"

#define UNKNOWN_NAME "[unknown]"

struct address {
    uint64_t offset, module;
};

struct addresses {
    TABLE(struct { struct address key; }) all;
    VEC(uint32_t) merged; /* in a worker's own: the ids that the same addresses have overall */
};

/* The strings are offsets into the module's text. */
struct function {
    struct function_key {
        uint64_t start;
        const char *symbol;
    } key;
    size_t dso, sym, sym_bytes;
    uint32_t flags, location;
};

struct module_job {
    uint64_t key; /* the module */
    VEC(uint32_t) addresses;
    TABLE(struct function) functions;
    struct buffer text;
    const char *cause; /* of its unnamed frames */
    struct code code;
};

struct symbolizer {
    struct source *source;
    struct scan *scan;
    struct node_locations *locations;
    struct addresses *of_worker, overall;
    VEC(uint32_t) of_address; /* first its function in its module, then its location */
    TABLE(struct module_job) modules;
};

static void intern_all(struct addresses *addresses, const struct address *all, size_t count,
                       uint32_t *ret_ids) {
    for (size_t i = 0; i < count; i++) {
        if (i % TABLE_PREFETCH_MAX == 0)
            table_prefetch(&addresses->all, &all[i], sizeof(*all), count - i);
        ret_ids[i] = table_intern(&addresses->all, &all[i]);
    }
}

static int collect_addresses(void *context, unsigned worker, size_t job, struct error *err) {
    struct symbolizer *symbolizer = context;
    const struct stacks *stacks = &symbolizer->scan->histograms[job].stacks;
    struct addresses addresses = {};
    struct node_locations locations = {};
    vec_resize(&locations.of_node, stacks->nodes.len);
    for (size_t first = STACK_FIRST; first < stacks->nodes.len; first += TABLE_PREFETCH_MAX) {
        struct address batch[TABLE_PREFETCH_MAX];
        size_t count = MIN(stacks->nodes.len - first, TABLE_PREFETCH_MAX);
        for (size_t i = 0; i < count; i++) {
            const struct stack_node *node = &stacks->nodes.items[first + i].key;
            batch[i] = (struct address){node->offset, node->module};
        }
        intern_all(&addresses, batch, count, &locations.of_node.items[first]);
    }
    symbolizer->of_worker[job] = addresses;
    symbolizer->locations[job] = locations;
    return scan_advance(symbolizer->scan, 0, err);
}

static void merge_addresses(struct symbolizer *symbolizer) {
    /* The first worker's ids serve as the overall ones. */
    symbolizer->overall = TAKE(symbolizer->of_worker[0], (struct addresses){});
    for (unsigned i = 1; i < symbolizer->scan->workers; i++) {
        struct addresses *own = &symbolizer->of_worker[i];
        vec_resize(&own->merged, own->all.len);
        intern_all(&symbolizer->overall, (const struct address *)own->all.items, own->all.len,
                   own->merged.items);
    }
    vec_foreach(address, &symbolizer->overall.all) {
        struct module_job *module = table_put(&symbolizer->modules, &address->key.module, NULL);
        vec_push(&module->addresses, (uint32_t)(address - symbolizer->overall.all.items));
    }
    vec_resize(&symbolizer->of_address, symbolizer->overall.all.len);
}

static void append_file_name(struct buffer *text, const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    buffer_put(text, name, path_length_undeleted(name));
}

/* Its name is as the language writes it, and is never demangled. */
static void describe_language(struct buffer *text, const struct module *module, bool is_note,
                              struct function *function) {
    const char *language = language_name(module->language);
    function->flags = LOCATION_LANGUAGE;
    if (is_note)
        function->flags |= LOCATION_NOTE | (module->is_own ? 0 : LOCATION_UNNAMED);
    function->dso = text->len;
    if (module->path[0] && !is_note)
        buffer_put_text(text, module->path);
    else
        buffer_printf(text, "[%s]", language);
    buffer_put_u8(text, 0);

    function->sym = text->len;
    if (is_note || module->key[0])
        buffer_put_text(text, is_note ? module->failure : module->key);
    else
        buffer_printf(text, "[unknown %s]", language);
    function->sym_bytes = text->len - function->sym;
    buffer_put_u8(text, 0);
}

static void describe(struct module_job *job, const struct code *code,
                     const struct image_function *found, struct function *function) {
    const struct module *module = &code->module;
    struct buffer *text = &job->text;
    if (module->kind == MODULE_LANGUAGE) {
        describe_language(text, module, found->start == NOTE_OFFSET, function);
        return;
    }
    bool kernel = module->kind == MODULE_KERNEL || module->kind == MODULE_NAMED;
    function->flags = (kernel ? LOCATION_KERNEL : 0) |
                      (module->kind == MODULE_ANONYMOUS ? LOCATION_JIT : 0) |
                      (found->name ? 0 : LOCATION_UNNAMED);

    if (module->kind == MODULE_STATE)
        function->flags = marker_flags(found->start);

    function->dso = text->len;
    if (found->module && streq(module->path, KERNEL_PATH))
        buffer_printf(text, "[%s]", found->module);
    else if (found->module && module->kind == MODULE_FILE)
        buffer_printf(text, "%s!/%s", module->path, found->module);
    else
        buffer_put_text(text, module->path);
    buffer_put_u8(text, 0);

    function->sym = text->len;
    if (found->name && module->kind == MODULE_FILE) {
        folded_append_title(text, found->name);
    } else if (found->name && module->kind == MODULE_STATE) {
        buffer_put_text(text, found->name);
    } else if (found->name) {
        demangle_append(text, found->name);
    } else if (module->kind == MODULE_FILE) {
        append_file_name(text, module->path);
        buffer_printf(text, "+%#" PRIx64, found->start);
    } else {
        buffer_put_text(text, kernel                             ? "[kernel]"
                              : module->kind == MODULE_ANONYMOUS ? "[anonymous code]"
                                                                 : UNKNOWN_NAME);
    }
    function->sym_bytes = text->len - function->sym;
    buffer_put_u8(text, 0);
}

static struct image_function find_function(const struct code *code, uint64_t offset) {
    struct image_function found = {};
    if (code->module.kind == MODULE_LANGUAGE)
        found.start = offset == NOTE_OFFSET && !code->module.key[0] ? NOTE_OFFSET : 0;
    else if (code->module.kind == MODULE_NAMED)
        found.name = code->module.key[0] ? code->module.key : NULL;
    else if (code->module.kind == MODULE_STATE)
        found = (struct image_function){
            .name = code->module.key[0] ? code->module.key : marker_name(offset), .start = offset};
    else if (code->jit)
        found.name = jit_names_find(code->jit, offset, code->module.epoch_ns);
    else if (code->image && image_find_function(code->image, offset + code->bias, &found))
        return found;
    else if (code->module.kind == MODULE_FILE)
        found = (struct image_function){.start = code->image ? image_address(code->image, offset)
                                                             : offset};
    return found;
}

static const char *unnamed_cause(const struct module *module) {
    static const char *const usual[] = {
        [MODULE_UNKNOWN] = "no known mapping holds these addresses",
        [MODULE_FILE] = NO_SYMBOLS_CAUSE,
        [MODULE_KERNEL] = "the kernel lists no symbol for this code",
        [MODULE_ANONYMOUS] = "the map has no line for this code, or several that it could be",
        [MODULE_NAMED] = "",
        [MODULE_LANGUAGE] = "",
        [MODULE_STATE] = "",
    };
    return module->failure[0] ? module->failure : usual[module->kind];
}

static int name_module(void *context, unsigned worker, size_t index, struct error *err) {
    struct symbolizer *symbolizer = context;
    struct module_job *job = &symbolizer->modules.items[index];
    struct code code = {.module = {MODULE_UNKNOWN, UNKNOWN_NAME, "", ""}};
    if (job->key != UNWIND_NO_MODULE)
        symbolizer->source->ops->load(symbolizer->source, (uint32_t)job->key, &code);
    job->cause = unnamed_cause(&code.module);
    job->code = code;

    vec_foreach(id, &job->addresses) {
        struct image_function found =
            find_function(&code, symbolizer->overall.all.items[*id].key.offset);
        struct function_key key = {found.start, found.name};
        bool added;
        struct function *function = table_put(&job->functions, &key, &added);
        if (added)
            describe(job, &code, &found, function);
        if (found.module && code.module.kind == MODULE_FILE)
            job->cause = "it has no symbols for this code; put it in the archive unstripped";
        symbolizer->of_address.items[*id] = (uint32_t)(function - job->functions.items);
    }
    return scan_advance(symbolizer->scan, 0, err);
}

static uint32_t intern_build_id(struct profile *profile, const struct code *code) {
    const struct build_id *own = code->image ? image_build_id(code->image) : NULL;
    const struct build_id *id = own && own->size_bytes ? own : &code->build_id;
    AUTO(buffer_free) struct buffer text = {};
    text_append_hex(&text, id->bytes, id->size_bytes);
    return strings_intern(&profile->strings, buffer_text(&text));
}

/* Several builds of a file share its path. Of their causes, the same one is kept every time. */
static void note_cause(struct profile *profile, uint32_t dso, const struct module_job *job) {
    bool added;
    struct unnamed_file *file = table_put(&profile->unnamed_files, &dso, &added);
    if (added || strcmp(job->cause, profile_text(profile, file->cause)) < 0)
        file->cause = strings_intern(&profile->strings, job->cause);
    uint32_t id = intern_build_id(profile, &job->code);
    file->build_id =
        profile_text(profile, id)[0] && (added || file->build_id == id + 1) ? id + 1 : 0;
}

/* Gives each of the module's addresses a location of its own. */
static void place_addresses(struct symbolizer *symbolizer, const struct module_job *job,
                            struct profile *profile) {
    const struct code *code = &job->code;
    struct place place = {.module = (uint32_t)job->key, .build_id = intern_build_id(profile, code)};
    vec_foreach(id, &job->addresses) {
        const struct function *function = &job->functions.items[symbolizer->of_address.items[*id]];
        uint64_t start = function->key.start;
        place.offset = symbolizer->overall.all.items[*id].key.offset;
        place.into = code->image && start
                         ? image_address(code->image, place.offset + code->bias) - start
                         : 0;
        struct code_location location = *profile_location(profile, function->location);
        if (!(location.flags & LOCATION_NOTE))
            location.place = table_intern(&profile->places, &place) + 1;
        symbolizer->of_address.items[*id] = table_intern(&profile->locations, &location);
    }
}

/* The frames of a language need no debug file for their lines. */
static void add_lines(struct symbolizer *symbolizer, const struct module_job *job,
                      struct profile *profile) {
    const struct module *module = &job->code.module;
    vec_foreach(id, &job->addresses) {
        uint32_t *own = &symbolizer->of_address.items[*id];
        uint64_t line = symbolizer->overall.all.items[*id].key.offset;
        struct code_location location = *profile_location(profile, *own);
        if (location.flags & LOCATION_NOTE || !module->path[0] || module->path[0] == '[')
            continue; /* it has no source file */
        AUTO_FREE char *text =
            line ? xasprintf("%s:%" PRIu64, module->path, line) : xasprintf("%s:?", module->path);
        location.srcline = strings_intern(&profile->strings, text) + 1;
        *own = table_intern(&profile->locations, &location);
    }
}

static void make_locations(struct symbolizer *symbolizer, struct profile *profile) {
    vec_foreach(job, &symbolizer->modules) {
        const char *text = (const char *)job->text.data;
        const struct module *module = &job->code.module;
        uint32_t noted_dso = UINT32_MAX;
        vec_foreach(function, &job->functions) {
            struct code_location location = {.flags = function->flags,
                                             .language = module->language};
            location.first_line = function->flags & LOCATION_NOTE ? 0 : module->first_line;
            location.dso = strings_intern(&profile->strings, text + function->dso);
            location.sym =
                strings_intern_bytes(&profile->strings, text + function->sym, function->sym_bytes);
            function->location = table_intern(&profile->locations, &location);
            if (location.flags & LOCATION_UNNAMED && !(location.flags & LOCATION_NOTE) &&
                TAKE(noted_dso, location.dso) != location.dso)
                note_cause(profile, location.dso, job);
        }
        if (profile->needs & NEED_ADDRESSES)
            place_addresses(symbolizer, job, profile);
        else
            vec_foreach(id, &job->addresses)
                symbolizer->of_address.items[*id] =
                    job->functions.items[symbolizer->of_address.items[*id]].location;
        if (module->kind == MODULE_LANGUAGE && profile->needs & NEED_LINES)
            add_lines(symbolizer, job, profile);
    }

    struct code_location marker = {.flags = LOCATION_MARKER};
    marker.dso = strings_intern(&profile->strings, UNKNOWN_NAME);
    marker.sym = strings_intern(&profile->strings, "[truncated]");
    uint32_t truncated = table_intern(&profile->locations, &marker);
    for (unsigned i = 0; i < symbolizer->scan->workers; i++)
        symbolizer->locations[i].of_node.items[STACK_TRUNCATED] = truncated;
}

static int add_details(struct symbolizer *symbolizer, struct details *details, struct error *err) {
    for (size_t i = 0; i < symbolizer->overall.all.len; i++) {
        const struct address *address = &symbolizer->overall.all.items[i].key;
        details_offer(details, address->module, address->offset, &symbolizer->of_address.items[i]);
    }
    return details_run(details, err);
}

/* Without callers, the folded code itself is offered, to learn whether they are worth having. */
static void offer_callers(struct symbolizer *symbolizer, struct folded_frames *frames,
                          unsigned worker) {
    const struct stacks *stacks = &symbolizer->scan->histograms[worker].stacks;
    const uint32_t *merged = symbolizer->of_worker[worker].merged.items;
    uint32_t *of_node = symbolizer->locations[worker].of_node.items;
    for (uint32_t i = STACK_FIRST; i < stacks->nodes.len; i++) {
        of_node[i] = merged ? merged[of_node[i]] : of_node[i];
        uint32_t asked =
            symbolizer->scan->query->needs & NEED_CALLERS ? stacks->nodes.items[i].key.parent : i;
        if (asked < STACK_FIRST ||
            !location_is_folded(frames->first->profile, symbolizer->of_address.items[of_node[i]]))
            continue;
        const struct address *address = &symbolizer->overall.all.items[of_node[asked]].key;
        folded_frames_offer(frames, of_node[asked], address->module, address->offset);
    }
}

/* As assign_locations(), where a node's location may depend on its parent. */
static int assign_folded_locations(struct symbolizer *symbolizer, const struct details *details,
                                   struct error *err) {
    const struct scan *scan = symbolizer->scan;
    AUTO(folded_frames_free)
    struct folded_frames frames = {symbolizer->of_address.items, symbolizer->of_address.len,
                                   details};
    for (unsigned i = 0; i < scan->workers; i++)
        offer_callers(symbolizer, &frames, i);
    int r = folded_frames_ask(&frames, err);
    if (r < 0)
        return r;
    for (unsigned i = 0; i < scan->workers; i++)
        folded_frames_name(&frames, &scan->histograms[i].stacks,
                           symbolizer->locations[i].of_node.items);
    if (frames.lost_lines)
        metadata_warn(
            &details->profile->metadata,
            "Lines and inlined calls are missing for some functions that the linker folded "
            "into one, as they could be another's; link without --icf");
    return !(scan->query->needs & NEED_CALLERS) && folded_frames_have_lines(&frames)
               ? SYMBOLIZE_WANTS_CALLERS
               : 0;
}

static bool has_folded_code(const struct profile *profile) {
    vec_foreach(string, &profile->strings.all) {
        if (title_is_folded(profile, (uint32_t)(string - profile->strings.all.items)))
            return true;
    }
    return false;
}

static int assign_locations(void *context, unsigned worker, size_t job, struct error *err) {
    struct symbolizer *symbolizer = context;
    const uint32_t *merged = symbolizer->of_worker[job].merged.items;
    uint32_t *of_node = symbolizer->locations[job].of_node.items;
    for (size_t i = STACK_FIRST, count = symbolizer->locations[job].of_node.len; i < count; i++)
        of_node[i] = symbolizer->of_address.items[merged ? merged[of_node[i]] : of_node[i]];
    return 0;
}

/* The longest jobs first, so that the workers end together. */
static int compare_jobs(const void *a, const void *b, void *context) {
    const struct module_job *left = a, *right = b;
    return COMPARE(right->addresses.len, left->addresses.len);
}

int symbolize(struct source *source, struct scan *scan, struct profile *profile,
              struct node_locations *locations, struct error *err) {
    unsigned workers = scan->workers;
    struct symbolizer symbolizer = {source, scan, locations, xnew(struct addresses, workers)};
    int r = pool_run(workers, workers, collect_addresses, &symbolizer, err);
    if (r >= 0) {
        merge_addresses(&symbolizer);
        vec_sort(&symbolizer.modules, compare_jobs, NULL); /* it is not looked up again */
        r = pool_run(workers, symbolizer.modules.len, name_module, &symbolizer, err);
    }
    AUTO(details_free)
    struct details details = {source, scan, profile,
                              scan->query->needs & (NEED_INLINE | NEED_LINES | NEED_SOURCE_LINES)};
    if (r >= 0) {
        make_locations(&symbolizer, profile);
        r = add_details(&symbolizer, &details, err);
    }
    if (r >= 0)
        r = has_folded_code(profile)
                ? assign_folded_locations(&symbolizer, &details, err)
                : pool_run(workers, workers, assign_locations, &symbolizer, err);

    for (unsigned i = 0; i < workers; i++) {
        table_free(&symbolizer.of_worker[i].all);
        vec_free(&symbolizer.of_worker[i].merged);
    }
    vec_foreach(job, &symbolizer.modules) {
        vec_free(&job->addresses);
        table_free(&job->functions);
        buffer_free(&job->text);
    }
    free(symbolizer.of_worker);
    table_free(&symbolizer.overall.all);
    vec_free(&symbolizer.of_address);
    table_free(&symbolizer.modules);
    return r;
}

const char *title_next_name(const struct profile *profile, uint32_t title, const char *name) {
    const struct string *string = &profile->strings.all.items[title];
    const char *end = strchr(name ?: string->text, '\0');
    return end < string->text + string->length ? end + 1 : NULL;
}

bool title_passes(const struct profile *profile, uint32_t title,
                  const struct pattern_filter *filter) {
    const char *name = profile_text(profile, title);
    while (name && !pattern_filter_passes(filter, name))
        name = title_next_name(profile, title, name);
    return name;
}
