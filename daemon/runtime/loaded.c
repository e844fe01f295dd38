#include "runtime/loaded.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "proc/maps.h"

#define CHECKS_AT_ONCE 16
#define TIMEOUT_NS (5 * NS_PER_SEC)

struct load_check {
    struct io_job job;
    struct perf_maps *perf_maps;
    struct library_place place;
    int64_t deadline_ns;
    _Atomic enum load_state state;
    atomic_uint refs;
};

/* A library that was loaded again, just above or in the same place, has code of its own there. */
static bool is_loaded(char *maps, const struct library_place *place) {
    struct maps_line line = {};
    while (line.end <= place->address)
        if (!maps_next(&maps, &line))
            return false;
    if (line.start > place->address || line.id.inode == place->inode)
        return false;
    while (line.id.inode != place->inode)
        if ((line.readable && !line.executable) || !maps_next(&maps, &line))
            return false;
    do {
        if (line.executable && line.start - line.offset != place->bias)
            return false;
    } while (maps_next(&maps, &line) && line.id.inode == place->inode);
    return true;
}

static void settle(struct load_check *check, enum load_state state) {
    enum load_state pending = LOAD_PENDING;
    atomic_compare_exchange_strong(&check->state, &pending, state);
}

static void run(struct io_job *job) {
    struct load_check *check = container_of(job, struct load_check, job);
    char path[32];
    snprintf(path, sizeof(path), "/proc/%" PRId32 "/maps", check->place.pid);
    AUTO(buffer_free) struct buffer maps = {};
    bool loaded = file_read(AT_FDCWD, path, MAPS_MAX_BYTES, &maps) >= 0 &&
                  is_loaded(buffer_text(&maps), &check->place);
    settle(check, loaded ? LOAD_PRESENT : LOAD_ABSENT);
}

static void release(struct io_job *job) {
    struct load_check *check = container_of(job, struct load_check, job);
    settle(check, LOAD_ABSENT);
    perf_maps_end_job(check->perf_maps, job);
    load_check_unref(check);
}

struct load_check *load_check_start(struct perf_maps *perf_maps, struct library_place place) {
    struct load_check *check = xnew(struct load_check, 1);
    *check = (struct load_check){{run,
                                  NULL,
                                  release,
                                  {IO_SERVICE, (uintptr_t)perf_maps, process_user(place.pid)},
                                  CHECKS_AT_ONCE},
                                 perf_maps,
                                 place,
                                 monotonic_ns() + TIMEOUT_NS,
                                 .refs = 2};
    if (!perf_maps_submit_job(perf_maps, &check->job)) {
        check->state = LOAD_ABSENT;
        check->refs = 1;
    }
    return check;
}

void load_check_unref(struct load_check *check) {
    if (check && --check->refs == 0)
        free(check);
}

enum load_state load_check_state(struct load_check *check) {
    if (check->state == LOAD_PENDING && monotonic_ns() > check->deadline_ns)
        settle(check, LOAD_ABSENT);
    return check->state;
}
