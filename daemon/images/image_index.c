/* The tables that are open or being made, by key, and their files on disk. An entry that only the
 * shelf refers to is idle. It can come back into use only under the lock, so it is safe to drop. */
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "images/internal.h"

/* Enough for the programs and libraries of a build or a busy shell script. */
#define KEPT_IDLE 128
#define MAX_SIGHTINGS 4096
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
    free(entry->failure);
    free(entry);
}

void entry_attach(struct library *library, struct entry *entry, struct ticket *ticket) {
    atomic_fetch_add(&entry->refs, 1);
    ticket->entry = entry;
    entry->used_ns = monotonic_ns();
    entry->urged |= ticket->urged;
    if (is_settled(entry))
        ticket_settle(library, ticket, entry->failure);
    else
        ticket_move(ticket, &entry->waiting);
}

void entry_settle(struct library *library, struct entry *entry, struct image *image,
                  const char *failure) {
    entry->image = image;
    if (!image) {
        entry->failure = xstrdup(failure);
        entry->failed_ns = monotonic_ns();
    }
    tickets_settle(library, &entry->waiting, entry->failure);
    library->unsettled--;
    if (!TAILQ_EMPTY(&library->crowded))
        openers_wake(library);
}

static void drop(struct library *library, struct shelved *shelved) {
    struct entry *entry = shelved->entry;
    table_remove(&library->shelf, shelved);
    entry_unref(entry);
}

static int compare_last_use(const void *a, const void *b, void *context) {
    return COMPARE((*(struct entry *const *)b)->used_ns, (*(struct entry *const *)a)->used_ns);
}

/* Drops all but the most recently used of the idle entries. */
static void tidy(struct library *library) {
    AUTO(vec_free) VEC(struct entry *) idle = {};
    vec_foreach(shelved, &library->shelf)
        if (is_idle(shelved->entry))
            vec_push(&idle, shelved->entry);
    vec_sort(&idle, compare_last_use, NULL);
    for (size_t i = KEPT_IDLE; i < idle.len; i++)
        drop(library, table_find(&library->shelf, &idle.items[i]->subject.key));
    library->tidy_at = library->shelf.len + MAX(library->shelf.len / 4, KEPT_IDLE / 4);
}

struct entry *shelf_add(struct library *library, const struct subject *subject) {
    if (library->shelf.len >= library->tidy_at)
        tidy(library);
    struct entry *entry = xnew(struct entry, 1);
    atomic_init(&entry->refs, 1);
    entry->subject = *subject;
    TAILQ_INIT(&entry->waiting);
    table_put(&library->shelf, &subject->key, NULL)->entry = entry;
    library->unsettled++;
    return entry;
}

struct entry *shelf_find(struct library *library, const struct table_key *key) {
    struct shelved *shelved = table_find(&library->shelf, key);
    if (!shelved)
        return NULL;
    if (shelved->entry->failure && monotonic_ns() - shelved->entry->failed_ns > RETRY_AFTER_NS) {
        drop(library, shelved);
        return NULL;
    }
    return shelved->entry;
}

static struct sighting_key sighting_key(const struct mapped_file *file) {
    return (struct sighting_key){{makedev(file->major, file->minor), file->inode},
                                 hash_bytes(file->path, strlen(file->path))};
}

struct entry *shelf_find_sighted(struct library *library, const struct mapped_file *file) {
    struct sighting_key key = sighting_key(file);
    const struct sighting *sighting = table_find(&library->sightings, &key);
    if (!sighting || file->mapped_ns < sighting->since_ns || file->mapped_ns > sighting->until_ns)
        return NULL;
    struct entry *entry = shelf_find(library, &sighting->table);
    /* Each such process has to be asked: see copyup.h. */
    return entry && file->from_proc && entry->subject.identity.traits & FS_STACKED ? NULL : entry;
}

void shelf_note_sighting(struct library *library, const struct mapped_file *file,
                         const struct location *location) {
    if (location->same_since_ns > location->same_until_ns)
        return;
    if (library->sightings.len >= MAX_SIGHTINGS)
        table_clear(&library->sightings);
    struct sighting_key key = sighting_key(file);
    *table_put(&library->sightings, &key, NULL) = (struct sighting){
        key, location->subject.key, location->same_since_ns, location->same_until_ns};
}

struct image *shelf_load(struct library *library, const struct table_key *key) {
    pthread_mutex_lock(&library->collect_lock);
    AUTO_CLOSE int fd = openat(library->dir_fd, key->text, O_RDONLY | O_CLOEXEC);
    pthread_mutex_unlock(&library->collect_lock);
    /* A table that is damaged, or in another format, is made again. */
    struct image *image = NULL;
    return fd >= 0 && image_open_table(fd, &image, NULL) == 0 ? image : NULL;
}

void shelf_free(struct library *library) {
    vec_foreach(shelved, &library->shelf)
        entry_unref(shelved->entry);
    table_free(&library->shelf);
    table_free(&library->sightings);
}

/* Deletes a table unless it is in use. */
static bool discard(struct library *library, const char *name) {
    struct table_key key = {};
    memcpy(key.text, name, strnlen(name, sizeof(key.text) - 1));
    pthread_mutex_lock(&library->collect_lock);
    pthread_mutex_lock(&library->lock);
    struct shelved *shelved = table_find(&library->shelf, &key);
    bool unused = !shelved || is_idle(shelved->entry);
    struct entry *closing = shelved && unused ? shelved->entry : NULL;
    if (closing)
        table_remove(&library->shelf, shelved);
    pthread_mutex_unlock(&library->lock);
    bool deleted = unused && unlinkat(library->dir_fd, name, 0) == 0;
    pthread_mutex_unlock(&library->collect_lock);
    if (closing)
        entry_unref(closing);
    return deleted;
}

uint64_t library_collect(struct library *library) {
    uint64_t kept_bytes = 0;
    AUTO(closedirp) DIR *dir = file_open_dir(library->dir_fd, ".");
    for (const char *name; dir && (name = file_next_name(dir));) {
        struct stat st;
        if (fstatat(library->dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode))
            continue;
        if (st.st_nlink > 1 || !discard(library, name))
            kept_bytes += (uint64_t)st.st_size;
    }
    return kept_bytes;
}

int library_link(struct library *library, const struct ticket *ticket, int dir_fd) {
    const char *key = ticket_key(ticket);
    if (!key)
        return -EINVAL;
    return linkat(library->dir_fd, key, dir_fd, key, 0) < 0 && errno != EEXIST ? -errno : 0;
}
