#include "lib/running.h"

#include <fnmatch.h>

#include "base/file.h"
#include "base/human.h"
#include "base/intern.h"
#include "base/suggest.h"
#include "kernel/cgroup_path.h"
#include "show/session.h"

/* The kernel keeps this much of a program's name. */
#define KERNEL_COMM_LENGTH 15
#define MAX_PROC_FILE_BYTES (64 * KIB)
#define LISTED_NAMES 5

struct search {
    const char *word;
    char *unit;             /* the word, as a unit's whole name */
    int64_t in_unit, named; /* processes; those in the unit do not count as named */
    struct strings others;  /* the names of all processes and units */
    struct strings cgroups; /* of all processes */
};

static void search_free(struct search *search) {
    free(search->unit);
    strings_free(&search->others);
    strings_free(&search->cgroups);
}

/* `cgroups` is /proc/PID/cgroup. */
static bool is_in_unit(struct search *search, char *cgroups) {
    char *line = strsep(&cgroups, "\n");
    while (line && !after_prefix(line, "0::/"))
        line = strsep(&cgroups, "\n");
    if (!line)
        return false;
    const char *path = line + strlen("0::");
    strings_intern(&search->cgroups, path);
    if (cgroup_path_match_unit(search->unit, path).text[0])
        return true;
    struct cgroup_name unit = cgroup_path_unit(path);
    if (unit.text[0])
        strings_intern(&search->others, unit.text);
    return false;
}

static bool is_named(struct search *search, const char *comm) {
    strings_intern(&search->others, comm);
    return streq(search->word, comm) || fnmatch(search->word, comm, 0) == 0 ||
           (strlen(comm) == KERNEL_COMM_LENGTH && after_prefix(search->word, comm));
}

/* Empty if the process has gone. */
static char *read_entry(DIR *proc, const char *pid, const char *name, struct buffer *text) {
    AUTO_FREE char *path = xasprintf("%s/%s", pid, name);
    if (file_read(dirfd(proc), path, MAX_PROC_FILE_BYTES, text) < 0)
        text->len = 0;
    text->len -= text->len && text->data[text->len - 1] == '\n';
    return buffer_text(text);
}

static int count_processes(const char *proc, struct search *search, struct error *err) {
    AUTO(closedirp) DIR *dir = file_open_dir(AT_FDCWD, proc);
    if (!dir)
        return error_errno(err, errno, "cannot look for '%s' in %s", search->word, proc);
    AUTO(buffer_free) struct buffer text = {};
    for (const char *pid; (pid = file_next_name(dir));) {
        if (strspn(pid, "0123456789") < strlen(pid) || strtol(pid, NULL, 10) == getpid())
            continue;
        if (is_in_unit(search, read_entry(dir, pid, "cgroup", &text)))
            search->in_unit++;
        else
            search->named += is_named(search, read_entry(dir, pid, "comm", &text));
    }
    return 0;
}

struct near_name {
    const char *text;
    size_t distance;
};

static int compare_near(const void *a, const void *b, void *context) {
    const struct near_name *left = a, *right = b;
    return COMPARE(left->distance, right->distance) ?: strcmp(left->text, right->text);
}

struct near_names {
    VEC(struct near_name) all;
};

/* The nearest first, and at most LISTED_NAMES. A path is compared by its last part. */
static struct near_names find_near_names(const struct search *search, const struct strings *names) {
    const char *slash = strrchr(search->word, '/');
    const char *typed = slash ? slash + 1 : search->word;
    struct near_names near = {};
    for (uint32_t i = 0; i < names->all.len; i++) {
        const char *whole = strings_text(names, i);
        const char *name = names == &search->cgroups ? basename(whole) : whole;
        size_t length = unit_has_suffix(name) ? (size_t)(strrchr(name, '.') - name) : strlen(name);
        AUTO_FREE char *stem = xasprintf("%.*s", (int)length, name);
        struct suggestion suggestion = {.typed = typed};
        suggestion_offer(&suggestion, unit_has_suffix(typed) ? name : stem);
        if (suggestion.best || (strlen(typed) >= 3 && strcasestr(stem, typed)))
            vec_push(&near.all, {whole, suggestion.best ? suggestion.distance : SIZE_MAX});
    }
    vec_sort(&near.all, compare_near, NULL);
    near.all.len = MIN(near.all.len, LISTED_NAMES);
    return near;
}

static void list_near_names(const struct search *search, struct buffer *out) {
    AUTO(vec_free) struct near_names near = find_near_names(search, &search->others);
    for (size_t i = 0; i < near.all.len; i++)
        buffer_printf(out, "%s'%s'", i ? ", " : "; the nearest: ", near.all.items[i].text);
}

void running_add_near_names(const char *proc, const char *word, bool is_cgroup, json_object *list) {
    AUTO(search_free) struct search search = {word, xstrdup("/")}; /* no unit is called that */
    count_processes(proc, &search, NULL);
    AUTO(vec_free)
    struct near_names near = find_near_names(&search, is_cgroup ? &search.cgroups : &search.others);
    vec_foreach(name, &near.all)
        json_set_text(list, NULL, name->text);
}

int running_add_target(const char *proc, const char *word, json_object *parameters,
                       char **ret_choice, struct error *err) {
    AUTO(search_free)
    struct search search = {word, xasprintf("%s%s", word, unit_has_suffix(word) ? "" : ".service")};
    int r = count_processes(proc, &search, err);
    if (r < 0)
        return r;
    AUTO_FREE char *quoted = shell_quoted(word);
    struct buffer text = {};
    if (search.in_unit + search.named == 0) {
        list_near_names(&search, &text);
        r = error_set(err, ERROR_INVALID,
                      "no running unit or process is called '%.80s'%s. To wait for one, use --unit "
                      "or --comm; for a container, --container",
                      word, buffer_text(&text));
        buffer_free(&text);
        return r;
    }
    const char *key = search.in_unit ? "units" : "comms";
    json_set_text(json_get(parameters, key) ?: json_set_array(parameters, key), NULL, word);
    if (search.in_unit)
        buffer_printf(&text, "Taking %s as the unit %s", quoted, search.unit);
    else
        buffer_printf(&text, "Taking %s as a process name, since no such unit is running", quoted);
    if (search.in_unit && search.named)
        buffer_printf(&text, "; --comm %s would add %s of that name outside it", quoted,
                      human_counted(search.named, "process").text);
    buffer_put_u8(&text, '.');
    *ret_choice = buffer_text(&text);
    return 0;
}

void running_add_services(const char *proc, json_object *list) {
    AUTO(search_free) struct search search = {"", xstrdup("/")};
    count_processes(proc, &search, NULL);
    vec_foreach(name, &search.others.all) {
        if (!streq(strrchr(name->text, '.') ?: "", ".service"))
            continue;
        AUTO_FREE char *stem =
            xasprintf("%.*s", (int)(name->length - strlen(".service")), name->text);
        json_set_text(list, NULL, stem);
    }
}
