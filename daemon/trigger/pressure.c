#include "trigger/pressure.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/words.h"
#include "tasks/cgroups.h"

/* Cgroups come and go unannounced, and listing them all is not cheap. */
#define RELIST_NS (60 * NS_PER_SEC)
#define RELIST_MISSING_NS (3 * NS_PER_SEC)

#define USER_MAX_CGROUPS 64

static bool has_too_many(const struct pressure *pressure) {
    return pressure->is_restricted && pressure->files.len > USER_MAX_CGROUPS;
}

static void forget_files(struct pressure *pressure) {
    vec_foreach(file, &pressure->files)
        free(file->path);
    vec_free(&pressure->files);
}

void pressure_free(struct pressure *pressure) {
    forget_files(pressure);
    target_free(&pressure->scope);
    *pressure = (struct pressure){.host_dir = pressure->host_dir};
}

static bool covers(const struct target *scope, const char *cgroup) {
    return target_matches(scope,
                          &(struct traits){.comm = "", .process_comm = "", .cgroup = cgroup});
}

void pressure_aim(struct pressure *pressure, const struct target *target) {
    pressure_free(pressure);
    if (!target_uses_cgroups(target))
        return;
    AUTO_JSON json_object *all = json_object_new_object();
    AUTO_JSON json_object *selectors = json_object_new_object();
    target_describe(target, all);
    json_set(selectors, "cgroups", json_object_get(json_get(all, "cgroups")));
    json_set(selectors, "units", json_object_get(json_get(all, "units")));
    struct error ignored;
    target_parse(selectors, &pressure->scope, &ignored);
    pressure->is_restricted = target->restricted;
    if (covers(&pressure->scope, "/"))
        pressure_free(pressure);
}

/* A cgroup's figures include those of the cgroups below it. */
static void list_files(struct pressure *pressure, const char *resource) {
    AUTO(cgroups_free) struct cgroups cgroups = {};
    forget_files(pressure);
    cgroups_walk(&cgroups);
    vec_foreach(cgroup, &cgroups.paths.all) {
        const char *path = cgroup->text;
        if (has_too_many(pressure) || !covers(&pressure->scope, path))
            continue;
        AUTO_FREE char *parent = xasprintf("%.*s", (int)(strrchr(path, '/') - path), path);
        if (!covers(&pressure->scope, parent))
            vec_push(&pressure->files,
                     {xasprintf("%s%s/%s.pressure", cgroups_mount(), path, resource), -1});
    }
}

static int read_total(const char *path, bool is_full, int64_t *ret_usec) {
    AUTO(buffer_free) struct buffer text = {};
    int r = file_read(AT_FDCWD, path, 4 * KIB, &text);
    if (r < 0)
        return r;
    const char *at = strstr(buffer_text(&text), is_full ? "full " : "some ");
    at = at ? strstr(at, "total=") : NULL;
    at = at ? at + strlen("total=") : "";
    struct decimal total;
    return scan_decimal(&at, &total) && decimal_scale(total, 1, ret_usec) ? 0 : -ENODATA;
}

/* Returns how many of the files could be read. */
static size_t add_worst(struct pressure *pressure, bool is_full) {
    size_t count = 0;
    int64_t worst_usec = 0;
    vec_foreach(file, &pressure->files) {
        int64_t before_usec = TAKE(file->stalled_usec, -1);
        count += read_total(file->path, is_full, &file->stalled_usec) >= 0;
        if (before_usec >= 0)
            worst_usec = MAX(worst_usec, file->stalled_usec - before_usec);
    }
    pressure->stalled_usec += worst_usec;
    return count;
}

static int check_kernel(const char *host_path, struct error *err) {
    int64_t usec;
    int r = read_total(host_path, false, &usec);
    if (r == -ENOENT || r == -EOPNOTSUPP)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this kernel reports no pressure (%s); it needs CONFIG_PSI, and perhaps "
                         "psi=1 on its command line",
                         host_path);
    return r < 0 ? error_errno(err, r, "cannot read %s", host_path) : 0;
}

int pressure_read(struct pressure *pressure, const struct condition *condition, int64_t now_ns,
                  struct error *err) {
    bool of_host = pressure_is_of_host(pressure);
    if (of_host && condition->is_full && streq(condition->subject, "cpu"))
        return error_set(err, ERROR_UNSUPPORTED,
                         "psi.cpu full is always zero for the whole host; use psi.cpu some, or a "
                         "session of a unit or a cgroup");
    AUTO_FREE char *host_path =
        xasprintf("%s/%s", pressure->host_dir ?: "/proc/pressure", condition->subject);
    if (of_host && pressure->files.len == 0)
        vec_push(&pressure->files, {xstrdup(host_path), -1});
    size_t count = add_worst(pressure, condition->is_full);
    bool is_whole = count > 0 && count == pressure->files.len;
    if (!of_host && (!pressure->listed_ns ||
                     now_ns - pressure->listed_ns >= (is_whole ? RELIST_NS : RELIST_MISSING_NS))) {
        pressure->listed_ns = now_ns;
        list_files(pressure, condition->subject);
        count = add_worst(pressure, condition->is_full);
    }
    if (has_too_many(pressure))
        return error_set(err, ERROR_LIMIT,
                         "a user's trigger follows at most %d cgroups; attach to one above them",
                         USER_MAX_CGROUPS);
    if (count > 0)
        return 1;
    int r = check_kernel(host_path, err);
    if (r < 0)
        return r;
    if (pressure->files.len && (of_host || pressure->listed_ns == now_ns))
        return error_set(err, ERROR_UNSUPPORTED, "%.800s is missing, or has no such figure",
                         pressure->files.items[0].path);
    error_set(err, ERROR_NO_DATA, "the session's cgroup does not exist at present");
    return 0;
}
