#include "query/sources/jit_logs.h"

#include "runtime/jit_names.h"
#include "store/layout.h"

#define MAX_ANCESTORS 64

struct open_log {
    struct tree_file file;
    struct jit_names names;
    bool complete; /* a damaged log may name itself as an ancestor */
};

static struct open_log *open_log(struct jit_logs *logs, struct tree *tree, const char *key,
                                 unsigned depth) {
    uint32_t id = strings_intern(&logs->keys, key);
    if (id < logs->all.len)
        return logs->all.items[id];
    struct open_log *log = *vec_push(&logs->all, xnew(struct open_log, 1));
    AUTO_FREE char *path = xasprintf(IMAGES_DIR "/%s", key);
    int r = strchr(key, '/') ? -EINVAL : tree->ops->open(tree, path, &log->file);
    jit_names_read(&log->names, log->file.bytes);
    if (r < 0)
        log->names.problem = "its stored names cannot be read";
    if (log->names.parent_key[0] && depth < MAX_ANCESTORS) {
        const struct open_log *parent = open_log(logs, tree, log->names.parent_key, depth + 1);
        log->names.parent = parent->complete ? &parent->names : NULL;
    }
    log->complete = true;
    return log;
}

void jit_logs_load(struct jit_logs *logs, struct tree *tree, struct code *code) {
    pthread_mutex_lock(&logs->lock);
    code->jit = &open_log(logs, tree, code->module.key, 0)->names;
    pthread_mutex_unlock(&logs->lock);
    code->module.failure = code->jit->problem;
}

void jit_logs_free(struct jit_logs *logs) {
    vec_foreach(log, &logs->all) {
        jit_names_free(&(*log)->names);
        tree_file_release(&(*log)->file);
        free(*log);
    }
    vec_free(&logs->all);
    strings_free(&logs->keys);
}
