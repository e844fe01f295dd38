/* A table is looked for in the state directory, and is built if it is not there or that disk is
 * slow to answer. Both jobs may then be under way, and the first to have a table settles it. */
#include "images/internal.h"

#define LOAD_TIMEOUT_NS NS_PER_SEC

/* A table whose name has been forgotten is built again. */
#define MAX_NAMES 4096

/* Root's files, other users' files and files that may never answer each have inspectors of their
 * own, so that one kind holds up no other. */
#define LOCAL_INSPECTORS 2
#define REMOTE_INSPECTORS 1

enum service {
    LOADING,
    BUILDING_FOR_ROOT,
    BUILDING_FOR_USERS,
    BUILDING_REMOTE
};

static void submit(struct image_entry *entry, struct io_job *job, enum service service) {
    job->resource = (struct io_resource){IO_SERVICE, (uintptr_t)entry->cache + service};
    entry->refs++;
    image_cache_submit(entry->cache, job, entry->urged);
}

/* Called without the lock. Takes over `table`; if that is NULL, the entry has failed. */
static void settle(struct image_entry *entry, struct shared_file *table, int error,
                   const char *text) {
    struct image_cache *cache = entry->cache;
    pthread_mutex_lock(&cache->lock);
    if (!image_entry_is_settled(entry)) {
        if (table) {
            entry->image = shared_file_image(table);
            entry->module_key = key_with_name(&entry->subject.key, shared_file_name(table));
        } else {
            entry->failure = (struct image_failure){error, xstrdup(text), monotonic_ns()};
        }
        entry->table = TAKE_PTR(table);
        image_requests_settle(&entry->waiting, entry->failure.error, text);
        backlog_of(cache, &entry->subject)->unsettled--;
        open_job_resume_deferred(cache);
    }
    pthread_mutex_unlock(&cache->lock);
    if (table)
        shared_file_unref(table);
}

static void release(struct image_entry *entry) {
    struct image_cache *cache = entry->cache;
    image_entry_unref(entry);
    pthread_mutex_lock(&cache->lock);
    image_cache_release(cache);
}

static int make_table(struct image_entry *entry, struct shared_file **ret, struct error *err) {
    struct image_cache *cache = entry->cache;
    /* No session is charged for a table until it is sampled, so this bounds what merely mapping
     * files can put on the disk. */
    uint32_t owner = entry->subject.identity.owner;
    pthread_mutex_lock(&cache->lock);
    bool is_over =
        owner != 0 && image_index_owner_bytes(cache, owner) >= cache->options.limits.owner_bytes;
    pthread_mutex_unlock(&cache->lock);
    if (is_over || !shared_files_await_table_room(cache->options.files)) {
        error_set(err, ERROR_LIMIT, "%s",
                  is_over ? "the tables of its owner's other files had reached their limit"
                          : "too many tables were waiting for perfd's disk");
        return -EAGAIN;
    }
    struct launcher launcher = {&cache->stuck, &cache->stopping, cache->options.limits.inspect_ns};
    struct image *image;
    int r = launcher_make_table(&launcher, &entry->subject, &image, err);
    if (r < 0)
        return r;
    struct table_key name = name_of_table(&entry->subject, image);
    *ret = shared_file_new_table(cache->options.files, name.text, image);
    pthread_mutex_lock(&cache->lock);
    if (cache->names.len >= MAX_NAMES)
        table_clear(&cache->names);
    if (!streq(name.text, entry->subject.key.text))
        table_put(&cache->names, &entry->subject.key, NULL)->name = name;
    pthread_mutex_unlock(&cache->lock);
    return r;
}

static void build(struct io_job *job) {
    struct image_entry *entry = container_of(job, struct image_entry, build);
    pthread_mutex_lock(&entry->cache->lock);
    bool is_wanted = !image_entry_is_settled(entry) && !entry->cache->stopping;
    pthread_mutex_unlock(&entry->cache->lock);
    if (!is_wanted)
        return;
    struct shared_file *table = NULL;
    struct error err = {};
    int r = make_table(entry, &table, &err);
    subject_close(&entry->subject);
    settle(entry, table, r, err.message);
}

static void release_build(struct io_job *job) {
    struct image_entry *entry = container_of(job, struct image_entry, build);
    subject_close(&entry->subject);
    settle(entry, NULL, -EAGAIN, "no thread was free to read the file");
    release(entry);
}

static void start_build(struct io_job *load_job) {
    struct image_entry *entry = container_of(load_job, struct image_entry, load);
    bool is_remote =
        entry->subject.source == SOURCE_FILE && !(entry->subject.identity.traits & FS_LOCAL);
    bool is_roots = backlog_of(entry->cache, &entry->subject) == &entry->cache->of_root;
    pthread_mutex_lock(&entry->cache->lock);
    if (!entry->cache->stopping && !TAKE(entry->is_claimed, true)) {
        entry->build =
            (struct io_job){build, .release = release_build,
                            .concurrency = is_remote ? REMOTE_INSPECTORS : LOCAL_INSPECTORS};
        submit(entry, &entry->build,
               is_remote  ? BUILDING_REMOTE
               : is_roots ? BUILDING_FOR_ROOT
                          : BUILDING_FOR_USERS);
    }
    pthread_mutex_unlock(&entry->cache->lock);
}

static void load(struct io_job *job) {
    struct image_entry *entry = container_of(job, struct image_entry, load);
    pthread_mutex_lock(&entry->cache->lock);
    __auto_type named = table_find(&entry->cache->names, &entry->subject.key);
    struct table_key name = named ? named->name : entry->subject.key;
    pthread_mutex_unlock(&entry->cache->lock);
    struct shared_file *table = shared_file_open_table(entry->cache->options.files, name.text);
    if (!table)
        return start_build(job);
    pthread_mutex_lock(&entry->cache->lock);
    bool was_claimed = TAKE(entry->is_claimed, true);
    pthread_mutex_unlock(&entry->cache->lock);
    if (!was_claimed)
        subject_close(&entry->subject);
    settle(entry, table, 0, NULL);
}

static void release_load(struct io_job *job) {
    release(container_of(job, struct image_entry, load));
}

void table_jobs_start(struct image_entry *entry) {
    entry->load = (struct io_job){load, start_build, release_load, .concurrency = 2,
                                  .timeout_ns = LOAD_TIMEOUT_NS};
    submit(entry, &entry->load, LOADING);
}
