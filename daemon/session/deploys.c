#include "session/deploys.h"

#include <xxhash.h>

#include "kernel/cgroup_path.h"
#include "store/marks.h"

/* New programs of one service that start within this time are one deploy. */
#define SAME_DEPLOY_NS (10 * NS_PER_SEC)

#define DELETED " (deleted)"

void deploys_free(struct deploys *deploys) {
    vec_free(&deploys->programs);
}

void deploys_describe(const struct deploys *deploys, json_object *array) {
    vec_foreach(known, &deploys->programs) {
        AUTO_FREE char *text = xasprintf("%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64,
                                         known->service, known->path, known->build, known->earlier);
        json_set_text(array, NULL, text);
    }
}

void deploys_parse(const json_object *array, struct deploys *deploys) {
    for (size_t i = 0; i < MIN(json_length(array), DEPLOYS_MAX_PROGRAMS); i++) {
        char *at = (char *)(json_object_get_string(json_at(array, i)) ?: "");
        uint64_t hashes[4];
        for (size_t field = 0; field < ARRAY_LEN(hashes); field++)
            hashes[field] = strtoull(at, &at, 16);
        if (hashes[2])
            vec_push(&deploys->programs, {hashes[0], hashes[1], hashes[2], hashes[3]});
    }
}

/* These hold whatever somebody happens to run, or have another name each time. */
static bool names_a_service(const char *unit) {
    const char *suffix = strrchr(unit, '.');
    return suffix && !streq(suffix, ".slice") && !after_prefix(unit, "session-") &&
           !after_prefix(unit, "user@") && !after_prefix(unit, "run-") &&
           !streq(unit, "init.scope");
}

/* Empty if it has no container or unit of its own. */
static struct cgroup_name service_of(const struct running_program *program) {
    struct cgroup_name name = container_shown_name(program->cgroup, program->container);
    if (name.text[0])
        return name;
    name = cgroup_path_unit(program->cgroup);
    return names_a_service(name.text) ? name : (struct cgroup_name){};
}

/* The service's name is untrusted, so one that no mark can have is made plain. */
static char *mark_name(const char *service) {
    char *name = xasprintf(DEPLOY_MARK_PREFIX "%.*s",
                           MARK_NAME_MAX_BYTES - (int)strlen(DEPLOY_MARK_PREFIX), service);
    AUTO_FREE char *parsed = NULL;
    if (mark_name_parse(name, &parsed, &(struct error){}) >= 0 && streq(parsed, name))
        return name;
    for (char *at = name; *at; at++)
        if ((unsigned char)*at <= ' ' || (unsigned char)*at >= '~')
            *at = '_';
    return name;
}

void deploys_trim_marks(struct catalog *marks) {
    size_t deploys = 0, kept = 0;
    vec_foreach(mark, &marks->marks)
        deploys += after_prefix(mark->name, DEPLOY_MARK_PREFIX) != NULL;
    vec_foreach(mark, &marks->marks) {
        if (!after_prefix(mark->name, DEPLOY_MARK_PREFIX) || deploys-- <= MARKS_MAX / 2)
            marks->marks.items[kept++] = *mark;
    }
    marks->marks.len = kept;
}

static struct known_program *find_or_add(struct deploys *deploys, struct known_program wanted) {
    struct known_program *oldest = NULL;
    vec_foreach(known, &deploys->programs) {
        if (known->service == wanted.service && known->path == wanted.path)
            return known;
        if (!oldest || known->seen_ns < oldest->seen_ns)
            oldest = known;
    }
    deploys->has_changed = true;
    if (!oldest || deploys->programs.len < DEPLOYS_MAX_PROGRAMS)
        return vec_push(&deploys->programs, wanted);
    *oldest = wanted;
    return oldest;
}

static bool may_mark(struct deploys *deploys, struct known_program *program, int64_t time_ns) {
    static const struct token_rate rate = {20, 5 * MINUTE_USEC * NS_PER_USEC};
    bool is_marked = false;
    vec_foreach(known, &deploys->programs)
        is_marked |= known->service == program->service && known->marked_ns &&
                     llabs(time_ns - known->marked_ns) < SAME_DEPLOY_NS;
    if (is_marked)
        return false;
    program->marked_ns = time_ns;
    return token_bucket_take(&deploys->marks, rate, time_ns);
}

char *deploys_take(struct deploys *deploys, const struct running_program *program,
                   bool is_whole_host, int64_t now_ns) {
    size_t length = strlen(program->path);
    bool is_deleted =
        length > strlen(DELETED) && streq(program->path + length - strlen(DELETED), DELETED);
    AUTO_FREE char *path =
        xasprintf("%.*s", (int)(length - (is_deleted ? strlen(DELETED) : 0)), program->path);
    struct cgroup_name service = service_of(program);
    if (!service.text[0] && is_whole_host && after_prefix(program->cgroup, "/user.slice/"))
        return NULL;
    const char *owner = service.text[0] ? service.text : path;
    struct known_program *known =
        find_or_add(deploys, (struct known_program){XXH3_64bits(owner, strlen(owner)),
                                                    XXH3_64bits(path, strlen(path)), program->build,
                                                    .exec_ns = program->exec_ns});
    bool is_from_before = !TAKE(known->seen_ns, now_ns);
    if (known->build == program->build)
        return NULL;

    /* The old build's processes may outlast the start of the new one's. Of one that was found
     * running, only a file that has been replaced says that it is the old. */
    if (program->exec_ns ? program->exec_ns < known->exec_ns
                         : is_deleted || known->exec_ns || program->build == known->earlier)
        return NULL;
    known->earlier = TAKE(known->build, program->build);
    known->exec_ns = program->exec_ns;
    deploys->has_changed = true;
    if ((!program->exec_ns && !is_from_before) ||
        !may_mark(deploys, known, program->exec_ns ?: now_ns))
        return NULL;
    const char *slash = strrchr(path, '/');
    return mark_name(service.text[0] ? service.text : slash ? slash + 1 : path);
}
