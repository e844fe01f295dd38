/* The tables that are open or being made, by key, and their files on disk. An entry that only the
 * shelf refers to is idle. It can come back into use only under the lock, so it is safe to drop. */
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "images/internal.h"

/* Enough for the programs and libraries of a build or a busy shell script. */
#define KEPT_IDLE 128
#define MAX_KNOWN_FILES 4096
#define RETRY_AFTER_NS (30 * NS_PER_SEC)

static bool is_settled(const struct entry *entry) {
    return entry->image || entry->failure;
}

static bool is_idle(const struct entry *entry) {
    return is_settled(entry) && atomic_load(&entry->refs) == 1;
}

void entry_unref(struct entry *entry) {
    if (atomic_fetch_sub(&entry->refs, 1) > 1)
        return;
    subject_close(&entry->subject);
    image_unrefp(&entry->image);
    if (entry->file)
        shared_file_unref(entry->file);
    free(entry->failure);
    free(entry);
}

void entry_attach(struct image_cache *cache, struct entry *entry,
                  struct image_request *image_request) {
    atomic_fetch_add(&entry->refs, 1);
    image_request->entry = entry;
    entry->used_ns = monotonic_ns();
    entry->urged |= image_request->urged;
    if (is_settled(entry))
        image_request_settle(cache, image_request, entry->failure);
    else
        image_request_move(image_request, &entry->waiting);
}

void entry_settle(struct image_cache *cache, struct entry *entry, struct image *image,
                  const char *failure) {
    entry->image = image;
    if (image && cache->files && !cache->stopping)
        entry->file = shared_file_open_table(cache->files, entry->subject.key.text);
    if (!image) {
        entry->failure = xstrdup(failure);
        entry->failed_ns = monotonic_ns();
    }
    image_requests_settle(cache, &entry->waiting, entry->failure);
    cache->unsettled--;
    if (!TAILQ_EMPTY(&cache->crowded))
        openers_wake(cache);
}

static void drop(struct image_cache *cache, struct indexed *indexed) {
    struct entry *entry = indexed->entry;
    table_remove(&cache->index, indexed);
    entry_unref(entry);
}

static int compare_last_use(const void *a, const void *b, void *context) {
    return COMPARE((*(struct entry *const *)b)->used_ns, (*(struct entry *const *)a)->used_ns);
}

/* Drops all but the most recently used of the idle entries. */
static void tidy(struct image_cache *cache) {
    AUTO(vec_free) VEC(struct entry *) idle = {};
    vec_foreach(indexed, &cache->index)
        if (is_idle(indexed->entry))
            vec_push(&idle, indexed->entry);
    vec_sort(&idle, compare_last_use, NULL);
    for (size_t i = KEPT_IDLE; i < idle.len; i++)
        drop(cache, table_find(&cache->index, &idle.items[i]->subject.key));
    cache->tidy_at = cache->index.len + MAX(cache->index.len / 4, KEPT_IDLE / 4);
}

struct entry *image_index_add(struct image_cache *cache, const struct subject *subject) {
    if (cache->index.len >= cache->tidy_at)
        tidy(cache);
    struct entry *entry = xnew(struct entry, 1);
    atomic_init(&entry->refs, 1);
    entry->subject = *subject;
    TAILQ_INIT(&entry->waiting);
    table_put(&cache->index, &subject->key, NULL)->entry = entry;
    cache->unsettled++;
    return entry;
}

struct entry *image_index_find(struct image_cache *cache, const struct table_key *key) {
    struct indexed *indexed = table_find(&cache->index, key);
    if (!indexed)
        return NULL;
    if (indexed->entry->failure && monotonic_ns() - indexed->entry->failed_ns > RETRY_AFTER_NS) {
        drop(cache, indexed);
        return NULL;
    }
    return indexed->entry;
}

static struct known_file_key known_file_key(const struct mapped_file *file) {
    return (struct known_file_key){{makedev(file->major, file->minor), file->inode},
                                   hash_bytes(file->path, strlen(file->path))};
}

struct entry *image_index_find_known(struct image_cache *cache, const struct mapped_file *file) {
    struct known_file_key key = known_file_key(file);
    const struct known_file *known_file = table_find(&cache->known_files, &key);
    if (!known_file || file->mapped_ns < known_file->since_ns ||
        file->mapped_ns > known_file->until_ns)
        return NULL;
    struct entry *entry = image_index_find(cache, &known_file->table);
    /* Each such process has to be asked: see copyup.h. */
    return entry && file->from_proc && entry->subject.identity.traits & FS_STACKED ? NULL : entry;
}

void image_index_note_file(struct image_cache *cache, const struct mapped_file *file,
                           const struct location *location) {
    if (location->same_since_ns > location->same_until_ns)
        return;
    if (cache->known_files.len >= MAX_KNOWN_FILES)
        table_clear(&cache->known_files);
    struct known_file_key key = known_file_key(file);
    *table_put(&cache->known_files, &key, NULL) = (struct known_file){
        key, location->subject.key, location->same_since_ns, location->same_until_ns};
}

struct image *image_index_load(struct image_cache *cache, const struct table_key *key) {
    pthread_mutex_lock(&cache->collect_lock);
    AUTO_CLOSE int fd = openat(cache->dir_fd, key->text, O_RDONLY | O_CLOEXEC);
    pthread_mutex_unlock(&cache->collect_lock);
    /* A table that is damaged, or in another format, is made again. */
    struct image *image = NULL;
    return fd >= 0 && image_open_table(fd, &image, NULL) == 0 ? image : NULL;
}

void image_index_free(struct image_cache *cache) {
    vec_foreach(indexed, &cache->index)
        entry_unref(indexed->entry);
    table_free(&cache->index);
    table_free(&cache->known_files);
}

/* Deletes a table unless it is in use. */
static bool discard(struct image_cache *cache, const char *name) {
    struct table_key key = {};
    memcpy(key.text, name, strnlen(name, sizeof(key.text) - 1));
    pthread_mutex_lock(&cache->collect_lock);
    pthread_mutex_lock(&cache->lock);
    struct indexed *indexed = table_find(&cache->index, &key);
    bool unused = indexed ? is_idle(indexed->entry) : !after_prefix(name, "jit-");
    struct entry *closing = indexed && unused ? indexed->entry : NULL;
    if (closing)
        table_remove(&cache->index, indexed);
    pthread_mutex_unlock(&cache->lock);
    bool deleted = unused && unlinkat(cache->dir_fd, name, 0) == 0;
    pthread_mutex_unlock(&cache->collect_lock);
    if (closing)
        entry_unref(closing);
    return deleted;
}

uint64_t image_cache_collect(struct image_cache *cache) {
    uint64_t kept_bytes = 0;
    AUTO(closedirp) DIR *dir = file_open_dir(cache->dir_fd, ".");
    for (const char *name; dir && (name = file_next_name(dir));) {
        struct stat st;
        if (fstatat(cache->dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode))
            continue;
        if (st.st_nlink > 1 || !discard(cache, name))
            kept_bytes += (uint64_t)st.st_size;
    }
    return kept_bytes;
}

void image_cache_set_files(struct image_cache *cache, struct shared_files *files) {
    cache->files = files;
}

struct shared_file *image_request_file(const struct image_request *image_request) {
    return image_request->entry->file;
}

int image_cache_link(struct image_cache *cache, const struct image_request *image_request,
                     int dir_fd) {
    const char *key = image_request_key(image_request);
    if (!key)
        return -EINVAL;
    return linkat(cache->dir_fd, key, dir_fd, key, 0) < 0 && errno != EEXIST ? -errno : 0;
}
