#include "session/keeper.h"

#include <poll.h>
#include <sys/eventfd.h>

#define TRIM_NS (10 * NS_PER_SEC)

void keeper_wake(void *manager) {
    eventfd_write(((struct manager *)manager)->keeper_wake_fd, 1);
}

static void trim(struct manager *manager, struct session *session) {
    pthread_mutex_lock(&manager->lock);
    usage_measure(&session->usage, session->dir_fd);
    usage_trim(&session->usage, session->dir_fd,
               realtime_usec() - session->settings.keep_ns / NS_PER_USEC,
               (uint64_t)session->settings.max_size_bytes);
    pthread_mutex_unlock(&manager->lock);
}

/* Returns when there is next something to do, or INT64_MAX. */
static int64_t tend(struct manager *manager, int64_t trim_ns) {
    session_mask deserted = capture_deserted(manager->capture);
    int64_t now_ns = monotonic_ns(), next_ns = INT64_MAX;
    vec_foreach(entry, &manager->sessions) {
        struct session *session = *entry;
        if (session->state != SESSION_RECORDING)
            continue;
        if (deserted & SLOT_MASK(session->slot)) {
            manager_end_recording(manager, session, "its last task exited");
        } else if (session->deadline_ns && now_ns >= session->deadline_ns) {
            manager_end_recording(manager, session, "its time was up");
        } else {
            if (now_ns >= trim_ns)
                trim(manager, session);
            next_ns = MIN(next_ns, now_ns + TRIM_NS);
            if (session->deadline_ns)
                next_ns = MIN(next_ns, session->deadline_ns);
        }
    }
    return next_ns;
}

void *keeper_run(void *context) {
    struct manager *manager = context;
    for (int64_t trim_ns = 0; !manager->quitting;) {
        bool trims = monotonic_ns() >= trim_ns;
        pthread_mutex_lock(&manager->lifecycle);
        int64_t next_ns = tend(manager, trims ? 0 : INT64_MAX);
        pthread_mutex_unlock(&manager->lifecycle);
        int64_t now_ns = monotonic_ns();
        if (trims)
            trim_ns = now_ns + TRIM_NS / 2;

        struct pollfd wake = {manager->keeper_wake_fd, POLLIN};
        struct timespec wait = timespec_from_ns(MAX(next_ns - now_ns, 0));
        eventfd_t count;
        if (ppoll(&wake, 1, next_ns == INT64_MAX ? NULL : &wait, NULL) > 0)
            eventfd_read(wake.fd, &count);
    }
    return NULL;
}
