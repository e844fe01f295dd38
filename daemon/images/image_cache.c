#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "images/internal.h"
#include "images/launch.h"

/* How long library_free() gives openers to leave, before it takes them for stuck. */
#define LEAVING_NS (200 * NS_PER_MSEC)

int library_start_thread(void *(*run)(void *), void *argument, pthread_t *ret) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = pthread_create(ret, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -r;
}

/* What a crash left half written. */
static void remove_drafts(int dir_fd) {
    AUTO(closedirp) DIR *dir = file_open_dir(dir_fd, ".");
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (after_prefix(entry->d_name, DRAFT_PREFIX))
            unlinkat(dir_fd, entry->d_name, 0);
}

static int start(struct library *library, int dir_fd, struct error *err) {
    /* Opened afresh, since an O_PATH descriptor could not be synced. */
    library->dir_fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (library->dir_fd < 0)
        return error_errno(err, errno, "cannot open the directory of image tables");
    remove_drafts(library->dir_fd);
    int r = procfs_boot_id(library->boot_id, err);
    if (r < 0)
        return r;
    library->vdso_key = key_of_vdso(library->boot_id);
    library->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (library->stop_fd < 0)
        return error_errno(err, errno, "cannot create an eventfd");
    for (size_t i = 0; i <= MAKERS; i++) {
        pthread_t thread;
        r = library_start_thread(i == 0 ? foreman_run : maker_run, library, &thread);
        if (r < 0)
            return error_errno(err, r, "cannot start a thread");
        vec_push(&library->threads, thread);
    }
    return 0;
}

int library_new_limited(int dir_fd, struct library_limits limits, void (*settled)(void *context),
                        void *context, struct library **ret, struct error *err) {
    struct library *library = xnew(struct library, 1);
    *library = (struct library){
        .dir_fd = -1,
        .stop_fd = -1,
        .limits = limits,
        .settled = settled,
        .context = context,
        .collect_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake_opener = PTHREAD_COND_INITIALIZER,
        .wake_maker = PTHREAD_COND_INITIALIZER,
        .refs = 1,
    };
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&library->wake_foreman, &monotonic);
    pthread_condattr_destroy(&monotonic);
    TAILQ_INIT(&library->fresh);
    TAILQ_INIT(&library->taken);
    TAILQ_INIT(&library->blocked);
    TAILQ_INIT(&library->crowded);

    int r = start(library, dir_fd, err);
    if (r < 0) {
        library_free(library);
        return r;
    }
    *ret = library;
    return 0;
}

int library_new(int dir_fd, void (*settled)(void *context), void *context, struct library **ret,
                struct error *err) {
    return library_new_limited(dir_fd, LIBRARY_DEFAULT_LIMITS, settled, context, ret, err);
}

void library_release(struct library *library) {
    bool last = --library->refs == 0;
    pthread_mutex_unlock(&library->lock);
    if (!last)
        return;
    shelf_free(library);
    vec_free(&library->jobs);
    vec_free(&library->threads);
    closep(&library->dir_fd);
    closep(&library->stop_fd);
    pthread_cond_destroy(&library->wake_opener);
    pthread_cond_destroy(&library->wake_maker);
    pthread_cond_destroy(&library->wake_foreman);
    pthread_mutex_destroy(&library->collect_lock);
    pthread_mutex_destroy(&library->lock);
    free(library);
}

static void fail_pending(struct library *library) {
    const char *cause = "perfd stopped before the file was read";
    tickets_settle(library, &library->fresh, cause);
    tickets_settle(library, &library->taken, cause);
    tickets_settle(library, &library->blocked, cause);
    tickets_settle(library, &library->crowded, cause);
    vec_foreach(shelved, &library->shelf)
        tickets_settle(library, &shelved->entry->waiting, cause);
}

void library_free(struct library *library) {
    if (!library)
        return;
    pthread_mutex_lock(&library->lock);
    library->stopping = true;
    fail_pending(library);
    pthread_cond_broadcast(&library->wake_opener);
    pthread_cond_broadcast(&library->wake_maker);
    pthread_cond_broadcast(&library->wake_foreman);
    pthread_mutex_unlock(&library->lock);
    vec_foreach(thread, &library->threads) {
        eventfd_write(library->stop_fd, 1);
        pthread_join(*thread, NULL);
    }

    pthread_mutex_lock(&library->lock);
    struct timespec until = timespec_from_ns(monotonic_ns() + LEAVING_NS);
    for (int r = 0; r == 0 && library->refs > 1;)
        r = pthread_cond_timedwait(&library->wake_foreman, &library->lock, &until);
    /* A ticket may keep its entry for long, and must not keep a file open with it. */
    vec_foreach(job, &library->jobs) {
        subject_close(&(*job)->subject);
    }
    library_release(library);
}

static const char *refusal(const struct library *library, const struct ticket *ticket) {
    /* A 64-bit process has its vDSO near the top of the address space. */
    if (ticket->source == SOURCE_VDSO && ticket->file.end <= 4 * GIB)
        return "the vDSO of a 32-bit process is not supported";
    if (ticket->source == SOURCE_FILE && ticket->file.inode == 0)
        return "the code is in no file";
    if (library->pending > library->limits.pending)
        return "too many files were waiting to be read";
    return NULL;
}

static struct ticket *request(struct library *library, enum inspector_source source,
                              const struct mapped_file *file) {
    pthread_mutex_lock(&library->lock);
    struct ticket *ticket = ticket_new(library, source, file);
    struct entry *entry = shelf_find_sighted(library, file);
    if (source == SOURCE_VDSO)
        entry = shelf_find(library, &library->vdso_key);
    const char *cause = refusal(library, ticket);
    if (cause) {
        ticket_settle(library, ticket, cause);
    } else if (entry) {
        entry_attach(library, entry, ticket);
    } else {
        ticket_move(ticket, &library->fresh);
        openers_wake(library);
    }
    pthread_mutex_unlock(&library->lock);
    return ticket;
}

struct ticket *library_request(struct library *library, const struct mapped_file *file) {
    return request(library, streq(file->path, "[vdso]") ? SOURCE_VDSO : SOURCE_FILE, file);
}

struct ticket *library_request_kernel(struct library *library) {
    return request(library, SOURCE_KERNEL, &(struct mapped_file){.path = ""});
}

void library_urge(struct library *library, struct ticket *ticket) {
    pthread_mutex_lock(&library->lock);
    if (ticket_state(ticket) == TICKET_PENDING && !ticket->urged) {
        ticket->urged = true;
        ticket_move(ticket, ticket->list);
        if (ticket->entry)
            ticket->entry->urged = true;
    }
    pthread_mutex_unlock(&library->lock);
}
