/* The tables that are open or being made, by key. An entry that only the index refers to is idle.
 * It can come back into use only under the lock, so it is safe to drop. */
#include <sys/sysmacros.h>

#include "images/internal.h"

/* Enough for the programs and libraries of a build or a busy shell script. */
#define KEPT_IDLE 128
#define MAX_KNOWN_FILES 4096

/* A file that one new process after another maps, such as libc, is looked at only so often. */
#define STREAK_LOOKS 16
#define STREAK_PAUSE_NS (500 * NS_PER_MSEC)
#define LOOK_EVERY_NS (100 * NS_PER_MSEC)
#define INSTALLED_LOOK_EVERY_NS (60 * NS_PER_SEC)

bool image_entry_is_settled(const struct image_entry *entry) {
    return entry->table || entry->failure.error;
}

static bool is_idle(const struct image_entry *entry) {
    return image_entry_is_settled(entry) && entry->refs == 1;
}

void image_entry_unref(struct image_entry *entry) {
    if (--entry->refs > 0)
        return;
    subject_close(&entry->subject);
    if (entry->table)
        shared_file_unref(entry->table);
    free(entry->failure.text);
    free(entry);
}

void image_entry_attach(struct image_entry *entry, struct image_request *request) {
    entry->refs++;
    request->entry = entry;
    entry->used_ns = monotonic_ns();
    if (request->urged && !TAKE(entry->urged, true))
        io_pool_urge(entry->cache->options.pool, &entry->build);
    if (image_entry_is_settled(entry))
        image_request_settle(request, entry->failure.error, entry->failure.text);
    else
        image_request_move(request, &entry->waiting);
}

static void drop(struct image_cache *cache, struct indexed *indexed) {
    struct image_entry *entry = indexed->entry;
    table_remove(&cache->index, indexed);
    image_entry_unref(entry);
}

static int compare_last_use(const void *a, const void *b, void *context) {
    return COMPARE((*(struct image_entry *const *)b)->used_ns,
                   (*(struct image_entry *const *)a)->used_ns);
}

/* Drops all but the most recently used of the idle entries. */
static void tidy(struct image_cache *cache) {
    AUTO(vec_free) VEC(struct image_entry *) idle = {};
    vec_foreach(indexed, &cache->index)
        if (is_idle(indexed->entry))
            vec_push(&idle, indexed->entry);
    vec_sort(&idle, compare_last_use, NULL);
    for (size_t i = KEPT_IDLE; i < idle.len; i++)
        drop(cache, table_find(&cache->index, &idle.items[i]->subject.key));
    cache->tidy_at = cache->index.len + MAX(cache->index.len / 4, KEPT_IDLE / 4);
}

struct image_entry *image_index_add(struct image_cache *cache, const struct subject *subject) {
    if (cache->index.len >= cache->tidy_at)
        tidy(cache);
    struct image_entry *entry = xnew(struct image_entry, 1);
    *entry = (struct image_entry){.refs = 1, .cache = cache, .subject = *subject};
    TAILQ_INIT(&entry->waiting);
    table_put(&cache->index, &subject->key, NULL)->entry = entry;
    backlog_of(cache, subject)->unsettled++;
    return entry;
}

struct image_entry *image_index_find(struct image_cache *cache, const struct table_key *key) {
    struct indexed *indexed = table_find(&cache->index, key);
    if (!indexed)
        return NULL;
    const struct image_failure *failure = &indexed->entry->failure;
    if (failure->error && monotonic_ns() - failure->time_ns > cache->options.limits.retry_ns) {
        drop(cache, indexed);
        return NULL;
    }
    return indexed->entry;
}

static struct known_file_key known_file_key(const struct mapped_file *file) {
    return (struct known_file_key){{makedev(file->major, file->minor), file->inode},
                                   hash_bytes(file->path, strlen(file->path))};
}

struct image_entry *image_index_find_known(struct image_cache *cache,
                                           const struct mapped_file *file) {
    struct known_file_key key = known_file_key(file);
    const struct known_file *known_file = table_find(&cache->known_files, &key);
    if (!known_file || file->mapped_ns < known_file->since_ns ||
        file->mapped_ns > known_file->until_ns)
        return NULL;
    struct image_entry *entry = image_index_find(cache, &known_file->table);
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
    struct known_file *known = table_put(&cache->known_files, &key, NULL);
    bool goes_on = location->same_until_ns - known->until_ns < STREAK_PAUSE_NS &&
                   streq(known->table.text, location->subject.key.text);
    *known = (struct known_file){key,
                                 location->subject.key,
                                 location->same_since_ns,
                                 location->same_until_ns,
                                 goes_on ? MIN(known->streak + 1, STREAK_LOOKS) : 0,
                                 location->age_ns > cache->options.limits.installed_ns};
}

bool image_cache_may_postpone(struct image_cache *cache, const struct mapped_file *file) {
    struct known_file_key key = known_file_key(file);
    pthread_mutex_lock(&cache->lock);
    const struct known_file *known = table_find(&cache->known_files, &key);
    int64_t since_look_ns = known ? file->mapped_ns - known->until_ns : 0;
    bool may =
        since_look_ns > 0 &&
        ((known->streak == STREAK_LOOKS && since_look_ns < LOOK_EVERY_NS) ||
         (known->is_installed && since_look_ns < INSTALLED_LOOK_EVERY_NS && !file->from_proc));
    pthread_mutex_unlock(&cache->lock);
    return may;
}

uint64_t image_index_owner_bytes(const struct image_cache *cache, uint32_t owner) {
    uint64_t sum = 0;
    vec_foreach(indexed, &cache->index) {
        const struct image_entry *entry = indexed->entry;
        if (entry->table && !is_idle(entry) && entry->subject.identity.owner == owner)
            sum += shared_file_size(entry->table);
    }
    return sum;
}

void image_index_free(struct image_cache *cache) {
    vec_foreach(indexed, &cache->index)
        image_entry_unref(indexed->entry);
    table_free(&cache->index);
    table_free(&cache->known_files);
    table_free(&cache->names);
}

struct collection {
    struct image_cache *cache;
    TABLE(struct {
        struct table_key key; /* a name, which several entries can have */
        bool is_in_use;
    }) tables;
};

static struct table_key padded(const char *name) {
    struct table_key key = {};
    memcpy(key.text, name, strnlen(name, sizeof(key.text) - 1));
    return key;
}

static const char *name_of(const struct image_entry *entry) {
    return entry->table ? shared_file_name(entry->table) : entry->subject.key.text;
}

/* Drops the table's entries if they are idle. One that is opened again before its file has gone is
 * stored again when a session links it. */
static bool may_delete(void *context, const char *name) {
    struct collection *collection = context;
    struct image_cache *cache = collection->cache;
    struct table_key key = padded(name);
    __auto_type table = table_find(&collection->tables, &key);
    if (!table || table->is_in_use)
        return !table;
    pthread_mutex_lock(&cache->lock);
    for (size_t i = cache->index.len; i-- > 0;) {
        struct indexed *indexed = &cache->index.items[i];
        if (is_idle(indexed->entry) && streq(name_of(indexed->entry), name))
            drop(cache, indexed);
    }
    pthread_mutex_unlock(&cache->lock);
    return true;
}

uint64_t image_cache_collect(struct image_cache *cache) {
    struct collection collection = {cache};
    pthread_mutex_lock(&cache->lock);
    vec_foreach(indexed, &cache->index) {
        struct table_key name = padded(name_of(indexed->entry));
        table_put(&collection.tables, &name, NULL)->is_in_use |= !is_idle(indexed->entry);
    }
    pthread_mutex_unlock(&cache->lock);
    uint64_t kept_bytes = shared_files_collect(cache->options.files, may_delete, &collection);
    table_free(&collection.tables);
    return kept_bytes;
}
