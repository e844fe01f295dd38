#include "query/sources/stored.h"

#include <limits.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/buffer.h"
#include "base/human.h"
#include "base/json.h"
#include "query/sources/imported.h"
#include "query/sources/stored_pass.h"

static struct stored *stored_of(struct source *source) {
    return container_of(source, struct stored, source);
}

static const char *keep(struct stored *stored, const char *text) {
    return text ? strings_keep(&stored->text, text) : NULL;
}

int stored_open_catalog(struct stored *stored, struct slice *slice, struct error *err) {
    AUTO(block_reader_free) struct block_reader reader = {};
    slice->skips_stacks = true;
    return slice_open(slice, stored->tree, INT64_MAX - 1, INT64_MAX, &reader, err);
}

static int stored_span(struct source *source, int64_t *ret_since_usec, int64_t *ret_until_usec,
                       struct error *err) {
    struct stored *stored = stored_of(source);
    if (source->origin) {
        *ret_since_usec = source->origin->since_usec;
        *ret_until_usec = source->origin->until_usec;
        return 0;
    }
    int64_t since_usec = levels_start_usec(&stored->levels), until_usec = source->present_usec;
    /* Once the clock has been set back, the slice that was written last need not end last. */
    for (size_t left = stored->levels.all.len; left--;) {
        const struct listed_slice *listed = &stored->levels.all.items[left];
        bool is_newest = left + 1 == stored->levels.all.len;
        if (listed->is_superseded || slice_until_usec(&listed->name) <= until_usec ||
            (is_newest && source->present_usec > listed->name.start_usec))
            continue; /* the newest ends by the present */
        AUTO(slice_free) struct slice slice = {.name = listed->name};
        int r = stored_open_catalog(stored, &slice, err);
        if (r < 0 && r != -ENOENT)
            return r;
        until_usec = MAX(until_usec, MAX(slice.end_usec, slice.name.start_usec));
    }
    until_usec = MAX(until_usec, stored->known_end_usec);
    if (stored->lost_since_usec)
        since_usec = MIN(since_usec, stored->lost_since_usec);
    *ret_since_usec = MIN(since_usec, until_usec);
    *ret_until_usec = until_usec;
    return 0;
}

/* A session is this machine's. A copy of its directory does not say whose it is. */
static void describe_machine(const struct source *source, struct metadata *metadata) {
    const struct archive_info *origin = source->origin;
    struct utsname own;
    if (origin)
        metadata_set_machine(metadata, origin->host, origin->kernel, origin->machine);
    else if (source->session && uname(&own) == 0)
        metadata_set_machine(metadata, own.nodename, own.release, own.machine);
}

static int64_t stored_widen(struct source *source, int64_t *since_usec, int64_t *until_usec) {
    return stored_plan_widen(&stored_of(source)->levels, since_usec, until_usec);
}

/* Says so wherever the answer is not what single samples would have given. */
static void state_resolution(const struct stored_plan *plan, const struct query *query,
                             struct metadata *metadata) {
    metadata->resolution_usec = plan->resolution_usec;
    bool is_wider =
        metadata->since_usec < query->since_usec || metadata->until_usec > query->until_usec;
    bool lacks_threads = query_needs_threads(query);
    if (plan->resolution_usec && (is_wider || lacks_threads))
        metadata_warn(metadata, "Before %s only totals by process are kept, %s%s%s.",
                      human_instant(plan->coarse_until_usec).text,
                      plan->resolution_usec == HOUR_USEC ? "for each hour" : "for each minute",
                      is_wider ? ", so the window is wider than was asked" : "",
                      lacks_threads ? "; CPUs, and threads other than a process's first, are not "
                                      "told apart there"
                                    : "");
}

static int stored_scan(struct source *source, struct scan *scan, struct error *err) {
    struct stored *stored = stored_of(source);
    const struct query *query = scan->query;
    struct metadata *metadata = scan->metadata;
    int r = stored_span(source, &metadata->since_usec, &metadata->until_usec, err);
    if (r < 0)
        return r;
    struct stored_plan plan = stored_plan_make(&stored->levels, query);
    metadata->since_usec = MAX(metadata->since_usec, plan.since_usec);
    metadata->until_usec = MIN(metadata->until_usec, plan.until_usec);
    state_resolution(&plan, query, metadata);
    describe_machine(source, metadata);
    if (source->origin && !(query->needs & (NEED_WALL | NEED_HOLDINGS)))
        imported_read(stored->tree, metadata);

    return stored_pass_run(stored, scan, plan, err);
}

static void stored_load(struct source *source, uint32_t id, struct code *ret) {
    struct stored *stored = stored_of(source);
    struct stored_module *entry = &stored->modules.all.items[id];
    struct module *module = &entry->code.module;
    if (module->kind == MODULE_ANONYMOUS && module->key[0]) {
        jit_logs_load(&stored->jit_logs, stored->tree, &entry->code);
    } else if (!module_holds_name(module) && module->key[0] && !entry->code.image &&
               !entry->failure) {
        char path[PATH_MAX];
        struct error err;
        snprintf(path, sizeof(path), IMAGES_DIR "/%s", table_name_of_key(module->key));
        int r = strchr(module->key, '/')
                    ? -EINVAL
                    : stored->tree->ops->open(stored->tree, path, &entry->table);
        if (r < 0)
            error_errno(&err, r, "its stored names cannot be read");
        else
            r = image_borrow_table(entry->table.bytes.at, entry->table.bytes.left,
                                   &entry->code.image, &err);
        if (r < 0)
            module->failure = entry->failure = xstrdup(err.message);
    }
    *ret = entry->code;
}

static void stored_free(struct source *source) {
    struct stored *stored = stored_of(source);
    stored_modules_free(&stored->modules);
    jit_logs_free(&stored->jit_logs);
    strings_free(&stored->text);
    vec_free(&stored->levels.all);
    stored->tree->ops->free(stored->tree);
    free(stored);
}

static void read_known_span(struct stored *stored) {
    struct tree *tree = stored->tree;
    AUTO(tree_file_release) struct tree_file file = {};
    AUTO(buffer_free) struct buffer text = {};
    if (tree->ops->open(tree, SESSION_FILE, &file) >= 0)
        buffer_put(&text, file.bytes.at, MIN(file.bytes.left, MIB));
    AUTO_JSON json_object *session = json_tokener_parse(buffer_text(&text));
    stored->known_end_usec = CLAMP(json_get_int(session, "until_usec", 0), 0, INT64_MAX / 4);
    stored->lost_since_usec = CLAMP(json_get_int(session, "lost_since_usec", 0), 0, INT64_MAX / 4);
}

int stored_open(struct tree *tree, const struct stored_options *options, struct source **ret,
                struct error *err) {
    static const struct source_ops ops = {stored_span, stored_scan, stored_load, stored_free,
                                          .widen = stored_widen};
    struct stored *stored = xnew(struct stored, 1);
    AUTO(source_freep) struct source *source = &stored->source;
    stored->source.ops = &ops;
    stored->modules.seed = digest_seed();
    stored->source.session = keep(stored, options->session);
    stored->source.warning = keep(stored, options->warning);
    stored->source.tree = stored->tree = tree;
    if (options->origin) {
        stored->origin = *options->origin;
        stored->source.origin = &stored->origin;
    }
    stored->source.present_usec = options->until_usec;
    stored->tail_cause = keep(stored, options->tail_cause);
    stored->known_end_usec = options->known_end_usec;
    stored->lost_since_usec = options->lost_since_usec;
    if (!options->origin && !options->session)
        read_known_span(stored);
    if (tree->ops->hold)
        tree->ops->hold(tree);
    int r = levels_list(tree, &stored->levels, err);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(source);
    return 0;
}

struct stored_plan stored_source_plan(struct source *source, const struct query *query) {
    return stored_plan_make(&stored_of(source)->levels, query);
}

struct stored_options stored_source_options(const struct source *source) {
    const struct stored *stored = container_of(source, struct stored, source);
    return (struct stored_options){
        .session = source->session,
        .warning = source->warning,
        .until_usec = source->present_usec,
        .tail_cause = stored->tail_cause,
        .known_end_usec = stored->known_end_usec,
        .lost_since_usec = stored->lost_since_usec,
        .origin = source->origin,
    };
}
