#include "trigger/snapshot_store.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

#define DIRECTORY "snapshots"
#define RECORD ".json"
#define CONTENTS ".perfd"
#define DRAFT ".draft"
#define RECORD_MAX_BYTES (64 * KIB)

static const char *const state_names[] = {
    [KEPT_PENDING] = "pending", [KEPT_WHOLE] = "kept", [KEPT_FAILED] = "failed"};

struct file_name {
    char text[32];
};

static struct file_name file_name(int64_t id, const char *suffix) {
    struct file_name name;
    snprintf(name.text, sizeof(name.text), "%" PRId64 "%s", id, suffix);
    return name;
}

json_object *kept_snapshot_describe(const struct kept_snapshot *kept) {
    json_object *object = json_object_new_object();
    json_set_int(object, "id", kept->id);
    json_set_text(object, "state", state_names[kept->state]);
    json_set_text(object, "trigger", kept->trigger);
    json_set_text(object, "session", kept->subject.session);
    json_set_int(object, "uid", kept->subject.owner.uid);
    json_set_text(object, "when", kept->when);
    json_set_text(object, "cause", kept->cause);
    if (kept->reason[0])
        json_set_text(object, "reason", kept->reason);
    json_set_int(object, "fired_usec", kept->fired_usec);
    json_set_int(object, "since_usec", kept->since_usec);
    json_set_int(object, "until_usec", kept->until_usec);
    json_set_int(object, "size_bytes", kept->size_bytes);
    return object;
}

#define READ_TEXT(object, key, array)                                                              \
    snprintf(array, sizeof(array), "%s", json_get_text(object, key, ""))

/* A file whose record is damaged is still listed, for administrators. */
static struct kept_snapshot read_record(int dir_fd, int64_t id) {
    AUTO(buffer_free) struct buffer text = {};
    int r = file_read(dir_fd, file_name(id, RECORD).text, RECORD_MAX_BYTES, &text);
    AUTO_JSON json_object *object = r < 0 ? NULL : json_tokener_parse(buffer_text(&text));
    struct kept_snapshot kept = {
        .id = id,
        .state = KEPT_WHOLE,
        .subject.owner = {(uid_t)json_get_int(object, "uid", 0),
                          json_get_bool(object, "restricted", false)},
        .fired_usec = json_get_int(object, "fired_usec", 0),
        .since_usec = json_get_int(object, "since_usec", 0),
        .until_usec = json_get_int(object, "until_usec", 0),
    };
    for (enum kept_state state = 0; state < ARRAY_LEN(state_names); state++)
        if (streq(json_get_text(object, "state", ""), state_names[state]))
            kept.state = state;
    READ_TEXT(object, "session", kept.subject.session);
    READ_TEXT(object, "trigger", kept.trigger);
    READ_TEXT(object, "when", kept.when);
    READ_TEXT(object, "cause", kept.cause);
    READ_TEXT(object, "reason", kept.reason);
    if (!object)
        strcpy(kept.reason, "the record of its firing is damaged");

    struct stat status;
    if (fstatat(dir_fd, file_name(id, CONTENTS).text, &status, 0) == 0) {
        kept.size_bytes = status.st_size;
        kept.state = KEPT_WHOLE;
    } else if (kept.state == KEPT_WHOLE) {
        kept.state = KEPT_FAILED;
        strcpy(kept.reason, "its file has gone");
    }
    return kept;
}

static int compare_ids(const void *a, const void *b, void *context) {
    return COMPARE(((const struct kept_snapshot *)a)->id, ((const struct kept_snapshot *)b)->id);
}

/* Opened for each use, since the state directory may have been made again. */
static int open_directory(const struct snapshot_store *store) {
    return file_make_dir(store->state->fd, DIRECTORY);
}

int snapshot_store_open(struct snapshot_store *store, const struct state_dir *state,
                        struct error *err) {
    *store = (struct snapshot_store){state};
    AUTO_CLOSE int dir_fd = open_directory(store);
    AUTO(closedirp) DIR *dir = dir_fd < 0 ? NULL : file_open_dir(dir_fd, ".");
    if (!dir)
        return error_errno(err, errno, "cannot open the directory of kept snapshots");
    for (const char *name; (name = file_next_name(dir));) {
        const char *suffix = strchrnul(name, '.');
        AUTO_FREE char *digits = xasprintf("%.*s", (int)(suffix - name), name);
        uint64_t id;
        if (text_to_u64(digits, 10, INT64_MAX / 2, &id) < 0)
            continue;
        if (streq(suffix, DRAFT))
            unlinkat(dir_fd, name, 0);
        else if ((streq(suffix, RECORD) || streq(suffix, CONTENTS)) &&
                 !snapshot_store_find(store, (int64_t)id))
            vec_push(&store->all, read_record(dir_fd, (int64_t)id));
    }
    vec_sort(&store->all, compare_ids, NULL);
    return 0;
}

void snapshot_store_close(struct snapshot_store *store) {
    vec_free(&store->changed);
    vec_free(&store->all);
}

struct kept_snapshot *snapshot_store_find(const struct snapshot_store *store, int64_t id) {
    vec_foreach(kept, &store->all) {
        if (kept->id == id)
            return kept;
    }
    return NULL;
}

void snapshot_store_note_change(struct snapshot_store *store, int64_t id) {
    vec_remove(&store->changed, id);
    vec_push(&store->changed, id);
}

void snapshot_store_put(struct snapshot_store *store, const struct kept_snapshot *kept) {
    struct kept_snapshot *old = snapshot_store_find(store, kept->id);
    if (old)
        *old = *kept;
    else
        vec_push(&store->all, *kept);
    snapshot_store_note_change(store, kept->id);
}

void snapshot_store_delete(struct snapshot_store *store, int64_t id) {
    struct kept_snapshot *kept = snapshot_store_find(store, id);
    memmove(kept, kept + 1, (size_t)(vec_last(&store->all) - kept) * sizeof(*kept));
    store->all.len--;
    snapshot_store_note_change(store, id);
}

void snapshot_store_trim(struct snapshot_store *store, const struct limits *limits) {
    AUTO(table_free)
    TABLE(struct {
        uint64_t key;
        int64_t count;
        int64_t size_bytes;
    }) pools = {};
    for (size_t i = store->all.len; i-- > 0;) {
        struct kept_snapshot kept = store->all.items[i];
        struct principal owner = kept.subject.owner;
        if (kept.state == KEPT_PENDING)
            continue;
        uint64_t key = (owner.is_ordinary ? owner.uid + UINT64_C(1) : 0) << 2 | kept.state;
        __auto_type pool = table_put(&pools, &key, NULL);
        const struct kept_cap *cap = kept_cap(limits, owner);
        pool->count++;
        pool->size_bytes += kept.size_bytes;
        if (pool->count <= MAX(cap->count, kept.state == KEPT_FAILED) &&
            pool->size_bytes <= cap->size_bytes)
            continue;
        snapshot_store_delete(store, kept.id);
        if (kept.state == KEPT_WHOLE)
            log_session(LOG_NOTICE, kept.subject.session,
                        "deleted snapshot %" PRId64 " of the trigger %s, to stay under the cap",
                        kept.id, kept.trigger);
    }
}

int snapshot_store_write(const struct snapshot_store *store, int64_t id,
                         const struct kept_snapshot *kept) {
    AUTO_CLOSE int dir_fd = open_directory(store);
    if (dir_fd < 0)
        return dir_fd;
    if (!kept)
        return file_remove_tree(dir_fd, file_name(id, CONTENTS).text)
                   ?: file_remove_tree(dir_fd, file_name(id, RECORD).text);
    if (kept->state == KEPT_WHOLE && faccessat(dir_fd, file_name(id, CONTENTS).text, F_OK, 0) < 0)
        return -errno;
    AUTO_JSON json_object *object = kept_snapshot_describe(kept);
    json_set_bool(object, "restricted", kept->subject.owner.is_ordinary);
    const char *text = json_format(object);
    return file_replace(dir_fd, file_name(id, RECORD).text, text, strlen(text));
}

static int open_file(const struct snapshot_store *store, struct file_name name, int flags) {
    AUTO_CLOSE int dir_fd = open_directory(store);
    if (dir_fd < 0)
        return dir_fd;
    int fd = openat(dir_fd, name.text, flags | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

int snapshot_store_open_file(const struct snapshot_store *store, int64_t id) {
    return open_file(store, file_name(id, CONTENTS), O_RDONLY);
}

int snapshot_store_begin_draft(const struct snapshot_store *store, int64_t id) {
    return open_file(store, file_name(id, DRAFT), O_WRONLY | O_CREAT | O_TRUNC);
}

int snapshot_store_end_draft(const struct snapshot_store *store, int64_t id, int fd) {
    AUTO_CLOSE int dir_fd = open_directory(store);
    struct file_name draft = file_name(id, DRAFT);
    int r = 0;
    if (fd >= 0 && (fdatasync(fd) < 0 ||
                    renameat(dir_fd, draft.text, dir_fd, file_name(id, CONTENTS).text) < 0))
        r = -errno;
    unlinkat(dir_fd, draft.text, 0);
    return r;
}
