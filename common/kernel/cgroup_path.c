#include "kernel/cgroup_path.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/text.h"

#define HEX_DIGITS "0123456789abcdef"

char *cgroup_path_normalise(const char *given) {
    static const char *const prefixes[] = {"0::", "/sys/fs/cgroup/unified", "/sys/fs/cgroup"};
    AUTO_FREE char *copy = xstrdup(given);
    char *rest = copy;
    for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
        const char *after = after_prefix(rest, prefixes[i]);
        if (after && (*after == '/' || !*after))
            rest += strlen(prefixes[i]);
    }
    AUTO(buffer_free) struct buffer path = {};
    while (rest) {
        const char *part = strsep(&rest, "/");
        if (streq(part, ".."))
            return NULL;
        if (part[0] && !streq(part, "."))
            buffer_printf(&path, "/%s", part);
    }
    return xstrdup(path.len ? buffer_text(&path) : "/");
}

bool cgroup_path_matches(const char *pattern, const char *path) {
    const char *rest = after_prefix(path, pattern);
    if (rest && (!*rest || *rest == '/' || streq(pattern, "/")))
        return true;
    return strpbrk(pattern, "*?[") && fnmatch(pattern, path, FNM_LEADING_DIR | FNM_NOESCAPE) == 0;
}

static bool has_suffix(const char *name, const char *suffix) {
    return streq(strrchr(name, '.') ?: "", suffix);
}

bool unit_has_suffix(const char *name) {
    static const char *const suffixes[] = {".service", ".scope", ".slice",
                                           ".socket",  ".mount", ".swap"};
    for (size_t i = 0; i < ARRAY_LEN(suffixes); i++)
        if (has_suffix(name, suffixes[i]))
            return true;
    return false;
}

/* Takes the next name off a path. False at its end, and for a name that no cgroup can have. */
static bool next_name(const char **path, struct cgroup_name *ret) {
    if (**path != '/')
        return false;
    const char *name = *path + 1;
    name += *name == '_'; /* systemd's escape for names that the kernel uses */
    size_t length = strcspn(name, "/");
    if (length == 0 || length >= sizeof(ret->text))
        return false;
    *(char *)mempcpy(ret->text, name, length) = '\0';
    *path = name + length;
    return true;
}

struct cgroup_name cgroup_path_unit(const char *path) {
    struct cgroup_name unit = {}, name;
    while (next_name(&path, &name) && unit_has_suffix(name.text)) {
        unit = name;
        if (!has_suffix(name.text, ".slice"))
            break;
    }
    return unit;
}

/* A unit's cgroup lies below nothing but slices. Whatever is deeper is the unit's own, such as the
 * units of a container, which may have the same names as the host's. */
struct cgroup_name cgroup_path_match_unit(const char *pattern, const char *path) {
    for (struct cgroup_name name; next_name(&path, &name);) {
        if (fnmatch(pattern, name.text, FNM_NOESCAPE) == 0)
            return name;
        if (!has_suffix(name.text, ".slice"))
            break;
    }
    return (struct cgroup_name){};
}

struct cgroup_name cgroup_path_find_unit(const char *word, const char *path) {
    bool is_whole = unit_has_suffix(word);
    const char *suffix = is_whole ? strrchr(word, '.') : ".service";
    int length = (int)MIN(is_whole ? (size_t)(suffix - word) : strlen(word), CGROUP_NAME_BYTES);
    length -= length && word[length - 1] == '@';
    char pattern[2 * CGROUP_NAME_BYTES];
    snprintf(pattern, sizeof(pattern), "%.*s%s", length, word, suffix);
    struct cgroup_name unit = cgroup_path_match_unit(pattern, path);
    if (unit.text[0] || !strchr(path, '@'))
        return unit;
    snprintf(pattern, sizeof(pattern), "%.*s@*%s", length, word, suffix);
    return cgroup_path_match_unit(pattern, path);
}

/* Copies what `name` has between the two, if that is anything. */
static bool take_between(const char *name, const char *prefix, const char *suffix,
                         struct cgroup_name *ret) {
    const char *rest = after_prefix(name, prefix);
    size_t length = rest ? strlen(rest) : 0;
    if (!rest || length <= strlen(suffix) || !streq(rest + length - strlen(suffix), suffix))
        return false;
    *(char *)mempcpy(ret->text, rest, length - strlen(suffix)) = '\0';
    return true;
}

/* The cgroupfs drivers name a cgroup by the bare id, and the systemd drivers make a scope of it. */
static bool take_id(const char *name, struct cgroup_name *ret) {
    static const char *const prefixes[] = {"",        "docker-",         "cri-containerd-", "crio-",
                                           "libpod-", "libpod-payload-", "nerdctl-"};
    if (strlen(name) < CONTAINER_ID_LENGTH)
        return false;
    const char *colon = strrchr(name, ':'); /* SLICE:RUNTIME:ID, where the two were mixed up */
    for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
        const char *id = after_prefix(colon ? colon + 1 : name, prefixes[i]);
        if (id && strspn(id, HEX_DIGITS) == CONTAINER_ID_LENGTH &&
            (!id[CONTAINER_ID_LENGTH] || streq(id + CONTAINER_ID_LENGTH, ".scope"))) {
            *(char *)mempcpy(ret->text, id, CONTAINER_ID_LENGTH) = '\0';
            return true;
        }
    }
    return false;
}

/* Undoes the escapes of a unit's name that stand for printable characters. */
static void unescape(char *text) {
    char *out = text;
    for (const char *in = text; *in;) {
        bool is_escape = after_prefix(in, "\\x") && strspn(in + 2, HEX_DIGITS) >= 2;
        long code = is_escape ? strtol((char[]){in[2], in[3], '\0'}, NULL, 16) : 0;
        bool is_printable = code > ' ' && code <= '~';
        *out++ = (char)(is_printable ? code : *in);
        in += is_printable ? strlen("\\x00") : 1;
    }
    *out = '\0';
}

/* `rest` is the path below `name`. */
static bool take_machine(const char *parent, const char *name, const char *rest,
                         struct cgroup_name *ret) {
    if (take_between(name, "lxc.payload.", "", ret))
        return true;
    if (streq(parent, "lxc") || streq(parent, "lxc.payload"))
        return take_between(name, "", "", ret);
    bool has_payload = cgroup_path_matches("/payload", rest);
    bool is_machine = streq(parent, "machine.slice") && !after_prefix(name, "machine-qemu");
    if (!take_between(name, "systemd-nspawn@", ".service", ret) &&
        !(is_machine && take_between(name, "container@", ".service", ret)) &&
        !(is_machine && take_between(name, "machine-", ".scope", ret)) &&
        !(is_machine && has_payload && take_between(name, "", ".scope", ret)))
        return false;
    unescape(ret->text);
    return true;
}

bool cgroup_path_container(const char *path, struct cgroup_container *ret) {
    struct cgroup_name names[2], id;
    uint64_t user = 0;
    names[1].text[0] = '\0';
    const char *rest = path;
    for (size_t depth = 0; next_name(&rest, &names[depth % 2]); depth++) {
        const char *name = names[depth % 2].text, *parent = names[(depth + 1) % 2].text;
        if (depth == 1 && streq(parent, "user.slice") && take_between(name, "user-", ".slice", &id))
            text_to_u64(id.text, 10, UINT32_MAX - 1, &user);
        /* With cgroupfs, podman names a pod's cgroup by the pod's bare id. */
        bool is_pod = streq(parent, "libpod_parent") && !after_prefix(name, "libpod-");
        bool has_id = !is_pod && take_id(name, &id);
        if (has_id || take_machine(parent, name, rest, &id)) {
            *ret = (struct cgroup_container){id, has_id, (uint32_t)user, (size_t)(rest - path)};
            return true;
        }
    }
    return false;
}

static struct cgroup_name name_of(const struct cgroup_container *container, const char *name) {
    struct cgroup_name shown;
    int length = container->has_id ? CONTAINER_SHORT_ID_LENGTH : CGROUP_NAME_BYTES - 16;
    if (name && name[0])
        snprintf(shown.text, sizeof(shown.text), "%s", name);
    else if (container->user)
        snprintf(shown.text, sizeof(shown.text), "%.*s@%" PRIu32, length, container->id.text,
                 container->user);
    else
        snprintf(shown.text, sizeof(shown.text), "%.*s", length, container->id.text);
    return shown;
}

struct cgroup_name container_shown_name(const char *path, const char *name) {
    struct cgroup_container container = {};
    cgroup_path_container(path, &container);
    return name_of(&container, name);
}

/* Cuts off the user, and returns that; NULL if there is none. */
static const char *split_user(char *text) {
    char *at = strrchr(text, '@');
    if (at)
        *at++ = '\0';
    return at;
}

enum container_match container_match(const char *pattern, const char *path, const char *name) {
    struct cgroup_container container = {};
    if (!cgroup_path_container(path, &container) && !(name && name[0]))
        return CONTAINER_OTHER;
    struct cgroup_name shown = name_of(&container, name), wanted;
    snprintf(wanted.text, sizeof(wanted.text), "%s", pattern);
    const char *user = split_user(shown.text), *wanted_user = split_user(wanted.text);
    bool is_id = container.has_id && strlen(wanted.text) >= CONTAINER_LEAST_ID_LENGTH &&
                 after_prefix(container.id.text, wanted.text);
    if (!is_id && fnmatch(wanted.text, shown.text, FNM_NOESCAPE) != 0)
        return CONTAINER_OTHER;
    if (wanted_user)
        return fnmatch(wanted_user, user ?: "0", 0) == 0 ? CONTAINER_MATCHES : CONTAINER_OTHER;
    return user && !streq(pattern, "*") ? CONTAINER_OF_USER : CONTAINER_MATCHES;
}

bool pod_matches(const char *pattern, const char *pod) {
    if (!pod || !pod[0])
        return false;
    const char *slash = strchr(pattern, '/') ? NULL : strchr(pod, '/');
    return fnmatch(pattern, slash ? slash + 1 : pod, FNM_NOESCAPE) == 0;
}
