#include "images/internal.h"
#include "images/launch.h"

static bool is_remote(const struct entry *entry) {
    return entry->subject.source == SOURCE_FILE && !(entry->subject.identity.traits & FS_LOCAL);
}

/* The oldest urged job, or else the oldest. Files that may never answer get one maker between them,
 * so that the other is always free for the rest. */
static struct entry *take_job(struct library *library) {
    struct entry **chosen = NULL;
    vec_foreach(job, &library->jobs) {
        if (library->making_remote && is_remote(*job))
            continue;
        if (!chosen || ((*job)->urged && !(*chosen)->urged))
            chosen = job;
    }
    if (!chosen)
        return NULL;
    struct entry *entry = *chosen;
    for (; chosen < vec_last(&library->jobs); chosen++)
        chosen[0] = chosen[1];
    library->jobs.len--;
    return entry;
}

static void make(struct library *library, struct launcher *launcher, struct entry *entry) {
    bool remote = is_remote(entry);
    library->making_remote |= remote;
    pthread_mutex_unlock(&library->lock);

    struct image *image = NULL;
    struct error err = {};
    (void)launcher_make_table(launcher, &entry->subject, &image, &err);
    subject_close(&entry->subject);

    pthread_mutex_lock(&library->lock);
    entry_settle(library, entry, image, err.message);
    if (remote) {
        library->making_remote = false;
        pthread_cond_signal(&library->wake_maker);
    }
}

void *maker_run(void *argument) {
    struct library *library = argument;
    pthread_setname_np(pthread_self(), "perfd-tables");
    AUTO(launcher_free)
    struct launcher launcher = {
        .dir_fd = library->dir_fd,
        .cancel_fd = library->stop_fd,
        .limit_ns = library->limits.inspect_ns,
    };
    pthread_mutex_lock(&library->lock);
    while (!library->stopping) {
        struct entry *entry = take_job(library);
        if (entry)
            make(library, &launcher, entry);
        else
            pthread_cond_wait(&library->wake_maker, &library->lock);
    }
    pthread_mutex_unlock(&library->lock);
    return NULL;
}
