/* The workers each make the profile of one input, and those are then added up in the order given,
 * so the answer does not depend on which was first. */
#include "query/sources/merged.h"

#include <sys/stat.h>

#include "query/engine/profile_merge.h"
#include "query/engine/unmatched.h"

struct member {
    const char *path;
    struct source *pipe; /* stays open, since it cannot be opened again */
};

struct identity {
    uint64_t device, inode;
};

struct merged {
    struct source source;
    struct input_options options;
    struct observer quiet; /* for the members, whose progress is not the whole's */
    VEC(struct member) members;
    bool has_span;
    int64_t since_usec, until_usec;
};

struct outcome {
    struct profile *profile; /* NULL if the input has nothing for this query, and `err` says why */
    char *session;
    struct error err;
};

struct turn {
    struct merged *merged;
    struct query query;
    size_t first;
    unsigned workers; /* for each member */
    struct outcome *outcomes;
};

static struct merged *merged_of(struct source *source) {
    return container_of(source, struct merged, source);
}

static const char *name_of(const struct member *member) {
    return streq(member->path, "-") ? "standard input" : member->path;
}

static int blame(const struct member *member, int code, struct error *err) {
    if (err && err->kind != ERROR_CANCELLED && !strstr(err->message, name_of(member)))
        error_set(err, err->kind, "%s: %s", name_of(member), err->message);
    return code;
}

/* `*opened` is set only if the source is the caller's to free. NULL on failure. */
static struct source *open_member(const struct merged *merged, const struct member *member,
                                  struct source **opened, struct error *err) {
    if (!member->pipe)
        input_open(member->path, &merged->options, opened, err);
    return member->pipe ?: *opened;
}

static int merged_span(struct source *source, int64_t *ret_since_usec, int64_t *ret_until_usec,
                       struct error *err) {
    struct merged *merged = merged_of(source);
    for (size_t i = 0; !merged->has_span && i < merged->members.len; i++) {
        const struct member *member = &merged->members.items[i];
        AUTO(source_freep) struct source *opened = NULL;
        struct source *own = open_member(merged, member, &opened, err);
        int64_t since_usec = 0, until_usec = 0;
        int r = own ? source_span(own, &since_usec, &until_usec, err) : -EIO;
        if (r < 0)
            return blame(member, r, err);
        merged->since_usec = MIN(merged->since_usec, since_usec);
        merged->until_usec = MAX(merged->until_usec, until_usec);
    }
    merged->has_span = true;
    *ret_since_usec = merged->since_usec;
    *ret_until_usec = merged->until_usec;
    return 0;
}

/* An input that cannot be opened fails the query later. */
static int64_t merged_widen(struct source *source, int64_t *since_usec, int64_t *until_usec) {
    struct merged *merged = merged_of(source);
    int64_t resolution_usec = 0;
    vec_foreach(member, &merged->members) {
        AUTO(source_freep) struct source *opened = NULL;
        struct source *own = open_member(merged, member, &opened, NULL);
        int64_t own_usec = own ? source_widen(own, since_usec, until_usec) : 0;
        resolution_usec = MAX(resolution_usec, own_usec);
    }
    return resolution_usec;
}

static int read_member(void *context, unsigned worker, size_t job, struct error *err) {
    const struct turn *turn = context;
    const struct member *member = &turn->merged->members.items[turn->first + job];
    struct outcome *outcome = &turn->outcomes[job];
    AUTO(source_freep) struct source *opened = NULL;
    struct source *source = open_member(turn->merged, member, &opened, err);
    if (!source)
        return blame(member, -EIO, err);
    struct query query = turn->query;
    source_bound_query(source, &query);
    outcome->session = xstrdup(source->session ?: "");
    int r = profile_build_part(source, &query, turn->workers, &outcome->profile, &outcome->err);
    if (r >= 0 || outcome->err.kind == ERROR_NO_DATA || streq(outcome->err.parameter, "events"))
        return 0;
    if (err)
        *err = outcome->err;
    return blame(member, r, err);
}

/* `excuse` is why the first input to have nothing had nothing. */
static int run_turn(struct turn *turn, size_t count, struct profile_merge *profile_merge,
                    struct error *excuse, struct error *err) {
    AUTO_FREE struct outcome *outcomes = turn->outcomes = xnew(struct outcome, count);
    int r = pool_run((unsigned)count, count, read_member, turn, err);
    for (size_t i = 0; i < count; i++) {
        const struct member *member = &turn->merged->members.items[turn->first + i];
        AUTO(profile_freep) struct profile *profile = outcomes[i].profile;
        AUTO_FREE char *session = outcomes[i].session;
        if (r >= 0 && profile) {
            r = profile_merge_add(profile_merge, profile, name_of(member), session, err);
        } else if (r >= 0) {
            profile_merge_warn(profile_merge, name_of(member),
                               outcomes[i].err.kind == ERROR_NO_DATA
                                   ? "nothing was recorded in that window"
                                   : "that event was not recorded");
            if (!excuse->message[0]) {
                *excuse = outcomes[i].err;
                blame(member, 0, excuse);
            }
        }
    }
    return r;
}

static int merged_build(struct source *source, const struct query *query, unsigned workers,
                        struct profile **ret, struct error *err) {
    struct merged *merged = merged_of(source);
    struct observer quiet = {.cancelled = query->observer ? query->observer->cancelled : NULL};
    struct turn turn = {merged, *query};
    turn.query.observer = &quiet;
    turn.query.counting = NULL;
    turn.query.context = NULL;
    AUTO(scan_free) struct scan progress;
    scan_init(&progress, query, 1, NULL);
    progress.total = merged->members.len;

    AUTO(profile_merge_free) struct profile_merge profile_merge = {};
    struct error excuse = {};
    int r = profile_merge_init(&profile_merge, query->needs, err);
    while (r >= 0 && turn.first < merged->members.len) {
        size_t count = MIN(merged->members.len - turn.first, workers);
        turn.workers = workers / (unsigned)count;
        r = run_turn(&turn, count, &profile_merge, &excuse, err)
                ?: scan_advance(&progress, count, err);
        turn.first += count;
    }
    if (r < 0)
        return r;
    if (profile_merge.profile->metadata.hosts.len == 0 && excuse.parameter[0])
        return error_parameter(err, excuse.parameter, "%s", excuse.message);
    if (profile_merge.profile->metadata.hosts.len == 0)
        return unmatched_refuse_window(source, "no input covers it", false, err);
    *ret = profile_merge_finish(&profile_merge);
    return 0;
}

static void merged_free(struct source *source) {
    struct merged *merged = merged_of(source);
    vec_foreach(member, &merged->members)
        source_free(member->pipe);
    vec_free(&merged->members);
    free(merged);
}

int merged_open(const char *const *paths, size_t count, const struct input_options *options,
                struct source **ret, struct error *err) {
    static const struct source_ops ops = {merged_span, .free = merged_free, .build = merged_build,
                                          .widen = merged_widen};
    if (count > MERGED_MAX_INPUTS)
        return error_set(err, ERROR_LIMIT, "at most %d inputs can be merged", MERGED_MAX_INPUTS);
    struct merged *merged = xnew(struct merged, 1);
    AUTO(source_freep) struct source *source = &merged->source;
    *merged = (struct merged){{&ops}, *options, .since_usec = INT64_MAX, .until_usec = INT64_MIN};
    merged->quiet.cancelled = options->observer ? options->observer->cancelled : NULL;
    merged->options.observer = &merged->quiet;

    AUTO(table_free) TABLE(struct { struct identity key; }) seen = {};
    for (size_t i = 0; i < count; i++) {
        struct member *member = vec_push(&merged->members, {paths[i]});
        struct stat status;
        bool is_dash = streq(paths[i], "-"), is_new;
        if ((is_dash ? fstat(STDIN_FILENO, &status) : stat(paths[i], &status)) < 0)
            return error_errno(err, errno, "cannot open %s", name_of(member));
        struct identity identity = {status.st_dev, status.st_ino};
        table_put(&seen, &identity, &is_new);
        if (!is_new)
            return error_set(err, ERROR_INVALID, "%s is given twice, and would count twice",
                             name_of(member));
        if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) &&
            input_open(paths[i], &merged->options, &member->pipe, err) < 0)
            return blame(member, -EIO, err);
    }
    *ret = TAKE_PTR(source);
    return 0;
}

size_t merged_count(struct source *source) {
    return merged_of(source)->members.len;
}

struct source *merged_open_input(struct source *source, size_t index) {
    struct source *opened = NULL;
    open_member(merged_of(source), &merged_of(source)->members.items[index], &opened,
                &(struct error){});
    return opened;
}
