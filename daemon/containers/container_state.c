#include "containers/container_state.h"

#include <stdio.h>

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
#define MAX_CONTAINERD_NAMESPACES 64

struct search {
    const struct container_question *question;
    int root_fd; /* of the machine, or an ordinary user's home */
    struct container_names found;
};

/* What one runtime calls the labels of a pod's container. */
struct pod_labels {
    const char *container, *pod, *namespace;
};

static const struct pod_labels kubelet_labels = {
    "io.kubernetes.container.name", "io.kubernetes.pod.name", "io.kubernetes.pod.namespace"};
static const struct pod_labels containerd_labels = {"io.kubernetes.cri.container-name",
                                                    "io.kubernetes.cri.sandbox-name",
                                                    "io.kubernetes.cri.sandbox-namespace"};

static bool read_text(const struct search *search, const char *path, struct buffer *out) {
    uint32_t user = search->question->user;
    bool is_ordinary = search->question->home != NULL;
    AUTO_CLOSE int held = path_open(&(struct path_walk){search->root_fd, is_ordinary}, path);
    struct stat status;
    if (held < 0 || fstat(held, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != user)
        return false;
    AUTO_CLOSE int fd = open(path_of_fd(held).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    size_t max_bytes = is_ordinary ? CONTAINER_USER_STATE_MAX_BYTES : CONTAINER_STATE_MAX_BYTES;
    return fd >= 0 && file_read_fd(fd, max_bytes, out) >= 0;
}

/* Takes over `given_path`. NULL if there is no such file, or it is no JSON. */
static json_object *read_json(const struct search *search, char *given_path) {
    AUTO_FREE char *path = given_path;
    AUTO(buffer_free) struct buffer text = {};
    return read_text(search, path, &text) ? json_tokener_parse(buffer_text(&text)) : NULL;
}

static bool is_plain(const char *name) {
    size_t length = strspn(name, NAME_CHARACTERS);
    return length > 0 && !name[length];
}

static void take_name(struct search *search, const char *name) {
    if (name && is_plain(name) && strlen(name) <= CONTAINER_MAX_NAME_LENGTH)
        snprintf(search->found.container.text, CGROUP_NAME_BYTES, "%s", name);
}

static void take_pod(struct search *search, const json_object *labels,
                     const struct pod_labels *keys) {
    const char *pod = json_get_text(labels, keys->pod, "");
    const char *namespace = json_get_text(labels, keys->namespace, "");
    if (!search->question->is_in_pod || !is_plain(pod) || !is_plain(namespace))
        return;
    snprintf(search->found.pod.text, CGROUP_NAME_BYTES, "%.63s/%.170s", namespace, pod);
    take_name(search, json_get_text(labels, keys->container, NULL));
}

/* Each of these returns whether its runtime has the container. */

static bool ask_docker(struct search *search, const char *data_root) {
    AUTO_JSON json_object *config = read_json(
        search, xasprintf("%s/containers/%s/config.v2.json", data_root, search->question->id));
    const char *name = json_get_text(config, "Name", "");
    take_name(search, name + (name[0] == '/'));
    take_pod(search, json_get(json_get(config, "Config"), "Labels"), &kubelet_labels);
    return config != NULL;
}

static bool ask_configured_docker(struct search *search, const char *settings_path) {
    AUTO_JSON json_object *settings = read_json(search, xstrdup(settings_path));
    const char *data_root = json_get_text(settings, "data-root", NULL);
    if (!json_get_text(settings, "userns-remap", "")[0])
        return data_root && ask_docker(search, data_root);
    /* Everything then lies in a directory that is called UID.GID. */
    data_root = data_root ?: "/var/lib/docker";
    AUTO_CLOSE int held = path_open(&(struct path_walk){search->root_fd}, data_root);
    AUTO(closedirp) DIR *dir = held < 0 ? NULL : file_open_dir(held, ".");
    for (const char *name; dir && (name = file_next_name(dir));) {
        AUTO_FREE char *remapped = xasprintf("%s/%s", data_root, name);
        if (strchr(name, '.') && ask_docker(search, remapped))
            return true;
    }
    return false;
}

/* A running container has a bundle in one of the runtime's namespaces. */
static bool ask_containerd(struct search *search, const char *state) {
    AUTO_FREE char *tasks = xasprintf("%s/io.containerd.runtime.v2.task", state);
    AUTO_CLOSE int held = path_open(&(struct path_walk){search->root_fd}, tasks);
    AUTO(closedirp) DIR *dir = held < 0 ? NULL : file_open_dir(held, ".");
    const char *namespace;
    for (size_t i = 0; dir && i < MAX_CONTAINERD_NAMESPACES && (namespace = file_next_name(dir));
         i++) {
        AUTO_JSON json_object *config = read_json(
            search, xasprintf("%s/%s/%s/config.json", tasks, namespace, search->question->id));
        if (!config)
            continue;
        const json_object *annotations = json_get(config, "annotations");
        take_name(search, json_get_text(annotations, "nerdctl/name", NULL));
        take_pod(search, annotations, &containerd_labels);
        return true;
    }
    return false;
}

static bool ask_storage_list(struct search *search, char *path) {
    AUTO_JSON json_object *list = read_json(search, path);
    for (size_t i = 0; i < json_length(list); i++) {
        const json_object *names = json_get(json_at(list, i), "names");
        if (!streq(json_get_text(json_at(list, i), "id", ""), search->question->id))
            continue;
        take_name(search, json_length(names) ? json_object_get_string(json_at(names, 0)) : NULL);
        return true;
    }
    return false;
}

/* podman and CRI-O keep their containers in the same way, and only CRI-O's have pods. */
static bool ask_storage(struct search *search, const char *storage) {
    static const char *const drivers[] = {"overlay", "vfs", "btrfs", "zfs"};
    for (size_t i = 0; i < ARRAY_LEN(drivers); i++) {
        AUTO_FREE char *dir = xasprintf("%s/%s-containers", storage, drivers[i]);
        AUTO_JSON json_object *config =
            search->question->is_in_pod ? read_json(search, xasprintf("%s/%s/userdata/config.json",
                                                                      dir, search->question->id))
                                        : NULL;
        take_pod(search, json_get(config, "annotations"), &kubelet_labels);
        if (search->found.pod.text[0] ||
            ask_storage_list(search, xasprintf("%s/containers.json", dir)) ||
            ask_storage_list(search, xasprintf("%s/volatile-containers.json", dir)))
            return true;
    }
    return false;
}

/* Of that TOML file, only a line such as `graphroot = "/srv/containers"` is read. */
static bool ask_configured_storage(struct search *search, const char *settings_path) {
    AUTO(buffer_free) struct buffer text = {};
    char *rest = read_text(search, settings_path, &text) ? buffer_text(&text) : NULL;
    while (rest) {
        char *line = strsep(&rest, "\n");
        if (!after_prefix(line + strspn(line, " \t"), "graphroot"))
            continue;
        strsep(&line, "\"'");
        return line && ask_storage(search, strsep(&line, "\"'"));
    }
    return false;
}

/* Docker comes first, since containerd runs its containers without knowing their names. */
static const struct place {
    bool (*ask)(struct search *search, const char *path);
    const char *path;
    bool is_in_home;
} places[] = {
    {ask_configured_docker, "/etc/docker/daemon.json"},
    {ask_docker, "/var/lib/docker"},
    {ask_docker, "/var/snap/docker/common/var-lib-docker"},
    {ask_containerd, "/run/containerd"},
    {ask_containerd, "/run/k3s/containerd"},
    {ask_containerd, "/run/k0s/containerd"},
    {ask_containerd, "/var/snap/microk8s/common/run/containerd"},
    {ask_configured_storage, "/etc/containers/storage.conf"},
    {ask_storage, "/var/lib/containers/storage"},
    {ask_storage, "/run/containers/storage"},
    {ask_docker, "/.local/share/docker", true},
    {ask_storage, "/.local/share/containers/storage", true},
};

struct container_names container_state_read(const struct container_question *question) {
    AUTO_FREE char *root = xasprintf("%s%s/", question->root, question->home ?: "");
    AUTO_CLOSE int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct search search = {question, root_fd};
    for (size_t i = 0; root_fd >= 0 && i < ARRAY_LEN(places); i++)
        if (places[i].is_in_home == (question->home != NULL) &&
            places[i].ask(&search, places[i].path))
            break;
    return search.found;
}
