/* A thread that a file system holds cannot be called back, only left behind. So there is normally
 * one opener; the foreman adds another whenever all are stalled, and fails the ticket of one that
 * is overdue. One device may hold only a few of them, which leaves the rest for other files. */
#include <signal.h>
#include <sys/sysmacros.h>

#include "images/internal.h"

#define STALLED_NS (10 * NS_PER_MSEC)
#define OPENERS_PER_DEVICE 4

static const char no_answer[] = "the file system did not answer when the file was opened";

static uint64_t device_of(const struct ticket *ticket) {
    return makedev(ticket->file.major, ticket->file.minor);
}

static bool is_overdue(const struct opener *opener, int64_t now_ns) {
    return opener->busy_since_ns &&
           now_ns - opener->busy_since_ns > opener->library->limits.open_ns;
}

struct load {
    unsigned busy, overdue; /* openers */
};

static struct load load_on_device(const struct library *library, const struct ticket *ticket) {
    struct load load = {};
    for (size_t i = 0; i < MAX_OPENERS; i++) {
        const struct opener *opener = &library->openers[i];
        if (opener->ticket && device_of(opener->ticket) == device_of(ticket)) {
            load.busy++;
            load.overdue += ticket_state(opener->ticket) == TICKET_FAILED;
        }
    }
    return load;
}

/* Has the blocked tickets judged again, now that the load on some device has changed. */
static void unblock(struct library *library) {
    for (struct ticket *ticket; (ticket = TAILQ_FIRST(&library->blocked));) {
        ticket_move(ticket, &library->fresh);
        pthread_cond_signal(&library->wake_opener);
    }
}

static struct ticket *next_ticket(const struct library *library) {
    if (library->unsettled < MAX_JOBS && !TAILQ_EMPTY(&library->crowded))
        return TAILQ_FIRST(&library->crowded);
    return TAILQ_FIRST(&library->fresh);
}

/* The first process seen on a mount keeps its place for as long as it lives, since a container's
 * first process tends to be its last. */
static void note_witness(struct library *library, const struct ticket *ticket, uint64_t mount_id) {
    struct witness seen = {device_of(ticket), mount_id, ticket->file.pid};
    for (size_t i = 0; i < MAX_WITNESSES; i++) {
        struct witness *witness = &library->witnesses[i];
        if (witness->pid && witness->device == seen.device && witness->mount_id == mount_id) {
            if (witness->pid != seen.pid && kill(witness->pid, 0) < 0 && errno == ESRCH)
                *witness = seen;
            return;
        }
    }
    library->witnesses[library->next_witness++ % MAX_WITNESSES] = seen;
}

/* The newest first. */
static struct neighbours neighbours_of(const struct library *library, const struct ticket *ticket) {
    struct neighbours neighbours = {};
    for (size_t age = 1, count = 0; age <= MAX_WITNESSES && count < MAX_NEIGHBOURS; age++) {
        const struct witness *witness =
            &library->witnesses[(library->next_witness - age) % MAX_WITNESSES];
        if (witness->pid && witness->device == device_of(ticket))
            neighbours.pids[count++] = witness->pid;
    }
    return neighbours;
}

static int identify(struct locator *locator, const struct ticket *ticket,
                    const struct neighbours *neighbours, struct location *ret, struct error *err) {
    if (ticket->source == SOURCE_FILE)
        return locate(locator, &ticket->file, neighbours, ret, err);
    ret->subject.source = ticket->source;
    ret->subject.key = ticket->source == SOURCE_VDSO ? key_of_vdso(locator->boot_id)
                                                     : key_of_kernel(locator->boot_id);
    return 0;
}

static void load_or_queue(struct library *library, struct entry *entry) {
    pthread_mutex_unlock(&library->lock);
    struct image *image = shelf_load(library, &entry->subject.key);
    if (image)
        subject_close(&entry->subject);
    pthread_mutex_lock(&library->lock);
    if (image) {
        entry_settle(library, entry, image, NULL);
    } else {
        vec_push(&library->jobs, entry);
        pthread_cond_signal(&library->wake_maker);
    }
}

/* Takes over the descriptor if the file is new. */
static void place(struct library *library, struct ticket *ticket, struct location *location) {
    shelf_note_sighting(library, &ticket->file, location);
    if (location->through_process)
        note_witness(library, ticket, location->subject.identity.mount_id);
    struct entry *entry = shelf_find(library, &location->subject.key);
    if (entry) {
        entry_attach(library, entry, ticket);
    } else if (library->unsettled >= MAX_JOBS) {
        ticket_move(ticket, &library->crowded);
    } else {
        entry = shelf_add(library, &location->subject);
        location->subject.fd = -1;
        location->subject.path = NULL;
        entry_attach(library, entry, ticket);
        load_or_queue(library, entry);
    }
}

static void look_for(struct opener *opener, struct locator *locator, struct ticket *ticket) {
    struct library *library = opener->library;
    struct neighbours neighbours = neighbours_of(library, ticket);
    ticket_move(ticket, &library->taken);
    opener->ticket = ticket_ref(ticket);
    opener->busy_since_ns = monotonic_ns();
    if (!library->foreman_watching)
        pthread_cond_signal(&library->wake_foreman);
    pthread_mutex_unlock(&library->lock);

    struct location location = {.subject.fd = -1, .same_since_ns = INT64_MAX};
    struct error err;
    int r = identify(locator, ticket, &neighbours, &location, &err);

    pthread_mutex_lock(&library->lock);
    if (load_on_device(library, ticket).busy >= OPENERS_PER_DEVICE)
        unblock(library);
    opener->ticket = NULL;
    bool wanted = ticket_state(ticket) == TICKET_PENDING;
    if (wanted && r < 0)
        ticket_settle(library, ticket, err.message);
    else if (wanted)
        place(library, ticket, &location);

    pthread_mutex_unlock(&library->lock);
    subject_close(&location.subject);
    ticket_unref(ticket);
    pthread_mutex_lock(&library->lock);
    opener->busy_since_ns = 0;
}

static void serve(struct opener *opener, struct locator *locator, struct ticket *ticket) {
    struct library *library = opener->library;
    /* Requests come in bursts, and the first for a file answers the rest. */
    struct entry *entry = shelf_find_sighted(library, &ticket->file);
    struct load load = load_on_device(library, ticket);
    if (entry)
        entry_attach(library, entry, ticket);
    else if (load.overdue >= OPENERS_PER_DEVICE)
        ticket_settle(library, ticket, no_answer);
    else if (load.busy >= OPENERS_PER_DEVICE)
        ticket_move(ticket, &library->blocked);
    else
        look_for(opener, locator, ticket);
}

static bool is_spare(const struct opener *opener) {
    for (const struct opener *other = opener->library->openers; other < opener; other++)
        if (other->running && !other->busy_since_ns)
            return true;
    return false;
}

static void *opener_run(void *argument) {
    struct opener *opener = argument;
    struct library *library = opener->library;
    pthread_setname_np(pthread_self(), "perfd-open");
    struct locator locator = {.boot_id = library->boot_id};
    pthread_mutex_lock(&library->lock);
    while (!library->stopping) {
        struct ticket *ticket = next_ticket(library);
        if (ticket)
            serve(opener, &locator, ticket);
        else if (is_spare(opener))
            break;
        else
            pthread_cond_wait(&library->wake_opener, &library->lock);
    }
    locator_free(&locator);
    opener->running = false;
    pthread_cond_broadcast(&library->wake_foreman);
    library_release(library);
    return NULL;
}

static int add_opener(struct library *library, struct opener *opener) {
    pthread_t thread;
    opener->library = library;
    int r = library_start_thread(opener_run, opener, &thread);
    if (r < 0)
        return r;
    pthread_detach(thread);
    opener->running = true;
    library->refs++;
    return 0;
}

void openers_wake(struct library *library) {
    pthread_cond_signal(&library->wake_opener);
    if (!library->foreman_watching)
        pthread_cond_signal(&library->wake_foreman);
}

/* Returns whether there is anything left to keep an eye on. */
static bool supervise(struct library *library) {
    int64_t now_ns = monotonic_ns();
    struct opener *vacant = NULL;
    bool all_stalled = true, all_overdue = true;
    for (size_t i = 0; i < MAX_OPENERS; i++) {
        struct opener *opener = &library->openers[i];
        if (!opener->running) {
            vacant = vacant ?: opener;
            continue;
        }
        bool overdue = is_overdue(opener, now_ns);
        all_overdue &= overdue;
        all_stalled &= opener->busy_since_ns && now_ns - opener->busy_since_ns > STALLED_NS;
        if (overdue && opener->ticket && ticket_state(opener->ticket) == TICKET_PENDING) {
            ticket_settle(library, opener->ticket, no_answer);
            unblock(library);
        }
    }
    if (next_ticket(library) && all_stalled && (!vacant || add_opener(library, vacant) < 0) &&
        all_overdue) {
        const char *cause = "no thread was free to open the file";
        tickets_settle(library, &library->fresh, cause);
        tickets_settle(library, &library->crowded, cause);
    }
    return next_ticket(library) || !TAILQ_EMPTY(&library->taken);
}

void *foreman_run(void *argument) {
    struct library *library = argument;
    pthread_setname_np(pthread_self(), "perfd-library");
    pthread_mutex_lock(&library->lock);
    while (!library->stopping) {
        library->foreman_watching = supervise(library);
        if (library->has_news) {
            library->has_news = false;
            pthread_mutex_unlock(&library->lock);
            if (library->settled)
                library->settled(library->context);
            pthread_mutex_lock(&library->lock);
        } else if (library->foreman_watching) {
            struct timespec until = timespec_from_ns(monotonic_ns() + STALLED_NS);
            pthread_cond_timedwait(&library->wake_foreman, &library->lock, &until);
        } else {
            pthread_cond_wait(&library->wake_foreman, &library->lock);
        }
    }
    pthread_mutex_unlock(&library->lock);
    return NULL;
}
