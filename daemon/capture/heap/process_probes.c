#include "capture/heap/process_probes.h"

#include <elf.h>
#include <stdatomic.h>

#include "base/file.h"
#include "base/log.h"
#include "images/locate.h"
#include "proc/procfs.h"

/* Of one process. Further ones are not looked at. */
#define MAX_FILES 4096
#define MAX_ALLOCATORS 8

/* For each user, with the slots of the probes that are still coming off. */
#define MAX_SLOTS 192
_Static_assert(MAX_SLOTS * 5 / 2 <= HEAP_PROCESS_SLOTS, "all users' shares fit");

/* Every fork on the host waits while a probe goes on or off. So beyond a burst, attaching takes at
 * most a twentieth of the time. */
#define PAUSE_FACTOR 20
#define BURST_NS (10 * NS_PER_SEC)
#define MOST_CHARGED_NS NS_PER_SEC

struct prober {
    atomic_size_t refs; /* the owner's, and one for each process */
    struct io_pool *pool;
    struct locator locator;

    pthread_mutex_t lock; /* of the rest, and of each process's `is_running` and `is_ending` */
    struct image_cache *images; /* NULL once the owner has let go */
    struct heap_program *program;
    bool is_taken[HEAP_PROCESS_SLOTS];
    struct user_shares shares, active_shares; /* of the slots; and of those that are not ending */
    uint32_t last_serial;
    int64_t due_ns; /* when all attaching so far will have been paid for */
};

struct known_file {
    struct file_id key;
    struct mapped_file file;
    uint64_t offset;               /* of that mapping */
    struct image_request *request; /* NULL once it has been searched */
};

struct allocator {
    int file_fd;
    site_list sites;
};

struct process_probes {
    struct io_job job;
    struct prober *prober;
    uint32_t user;
    bool may_probe;
    bool is_running, is_ending;

    /* The job's while it runs. */
    enum probes_state state;
    bool has_forked, is_charged;
    int64_t started_ns; /* of a Go program, on CLOCK_MONOTONIC */
    struct probe_target target;
    struct heap_slot *slot;         /* or NULL */
    TABLE(struct known_file) files; /* the program first */
    VEC(struct allocator) allocators;
    fd_list attachments;
};

struct prober *prober_new(struct io_pool *pool, struct image_cache *images) {
    struct prober *prober = xnew(struct prober, 1);
    *prober = (struct prober){1, pool, .lock = PTHREAD_MUTEX_INITIALIZER, .images = images};
    return prober;
}

void prober_set_program(struct prober *prober, struct heap_program *program) {
    pthread_mutex_lock(&prober->lock);
    prober->program = program;
    pthread_mutex_unlock(&prober->lock);
}

bool prober_may_attach(struct prober *prober, int64_t now_ns) {
    pthread_mutex_lock(&prober->lock);
    bool may = prober->due_ns < now_ns + BURST_NS;
    pthread_mutex_unlock(&prober->lock);
    return may;
}

static void prober_unref(struct prober *prober) {
    if (--prober->refs > 0)
        return;
    heap_program_free(prober->program);
    locator_free(&prober->locator);
    user_shares_free(&prober->shares);
    user_shares_free(&prober->active_shares);
    free(prober);
}

void prober_free(struct prober *prober) {
    pthread_mutex_lock(&prober->lock);
    prober->images = NULL;
    pthread_mutex_unlock(&prober->lock);
    prober_unref(prober);
}

/* Searching */

static void add_file(void *context, const struct sideband_record *sideband) {
    struct process_probes *probes = context;
    const struct sideband_map *map = &sideband->map;
    struct file_id id = {(uint64_t)map->major << 32 | map->minor, map->inode};
    if (!map->inode || module_kind_of_path(sideband->text) != MODULE_FILE ||
        probes->files.len == MAX_FILES || table_find(&probes->files, &id))
        return;
    struct known_file *known = table_put(&probes->files, &id, NULL);
    known->file = (struct mapped_file){
        sideband->pid, sideband->tid, map->start,        map->start + map->length, map->major,
        map->minor,    map->inode,    sideband->time_ns, xstrdup(sideband->text),  true};
    known->offset = map->offset;
    struct prober *prober = probes->prober;
    pthread_mutex_lock(&prober->lock);
    if (prober->images) {
        known->request = image_cache_get(prober->images, &known->file);
        image_cache_urge(prober->images, known->request);
    }
    pthread_mutex_unlock(&prober->lock);
}

static bool awaits_images(const struct process_probes *probes) {
    vec_foreach(known, &probes->files) {
        if (known->request && image_request_state(known->request) == IMAGE_PENDING)
            return true;
    }
    return false;
}

static struct image *image_of(const struct known_file *known) {
    return known->request && image_request_state(known->request) == IMAGE_READY
               ? image_request_image(known->request)
               : NULL;
}

/* Most files have no allocator, and are never opened. */
struct lazy_file {
    struct prober *prober;
    const struct mapped_file *file;
    int fd, error;
};

static bool read_code(void *context, uint64_t offset, void *out, size_t size_bytes) {
    struct lazy_file *lazy = context;
    if (lazy->fd < 0 && !lazy->error) {
        int fd = locate_open(&lazy->prober->locator, lazy->file);
        *(fd < 0 ? &lazy->error : &lazy->fd) = fd;
    }
    return lazy->fd >= 0 && file_read_at(lazy->fd, out, size_bytes, offset) >= 0;
}

/* Taking the probes off will take as long again. */
static int attach_charging(const struct process_probes *probes, struct probe_target target,
                           int file_fd, const site_list *sites, fd_list *fds) {
    struct prober *prober = probes->prober;
    int64_t start_ns = monotonic_ns();
    int r = heap_program_attach(prober->program, target, file_fd, sites, fds);
    int64_t end_ns = monotonic_ns();
    pthread_mutex_lock(&prober->lock);
    if (probes->is_charged)
        prober->due_ns =
            MAX(prober->due_ns, end_ns) + PAUSE_FACTOR * MIN(end_ns - start_ns, MOST_CHARGED_NS);
    pthread_mutex_unlock(&prober->lock);
    return r;
}

static bool take_slot(struct process_probes *probes, const struct heap_program *program) {
    struct prober *prober = probes->prober;
    size_t limit = program->has_links ? MAX_LINKED_PROCESSES : MAX_EVENT_PROCESSES;
    pthread_mutex_lock(&prober->lock);
    bool *place = memchr(prober->is_taken, false, sizeof(prober->is_taken));
    if (place && !probes->is_ending &&
        user_shares_load(&prober->shares, probes->user) < MAX_SLOTS &&
        user_shares_load(&prober->active_shares, probes->user) < limit) {
        *place = true;
        user_shares_add(&prober->shares, probes->user, 1);
        user_shares_add(&prober->active_shares, probes->user, 1);
        probes->target.slot = (uint16_t)(place - prober->is_taken);
        probes->slot = &program->slots[probes->target.slot];
        *probes->slot = (struct heap_slot){.serial = ++prober->last_serial};
    }
    pthread_mutex_unlock(&prober->lock);
    return probes->slot;
}

static enum probes_state attach(struct process_probes *probes, const struct heap_program *program,
                                struct lazy_file *lazy, site_list *sites) {
    uint8_t identity[EI_NIDENT];
    if (read_code(lazy, 0, identity, sizeof(identity)) && identity[EI_CLASS] == ELFCLASS32 &&
        memcmp(identity, ELFMAG, SELFMAG) == 0)
        return PROBES_32BIT;
    if (!probes->slot && !take_slot(probes, program))
        return PROBES_TOO_MANY;
    int r = probes->allocators.len == MAX_ALLOCATORS ? -E2BIG : lazy->error;
    r = r ?: attach_charging(probes, probes->target, lazy->fd, sites, &probes->attachments);
    if (r == -ESRCH)
        return PROBES_NO_MEMORY;
    if (r < 0) {
        log_warning("cannot probe the allocator of process %d: %s", probes->target.pid,
                    strerror(-r));
        return PROBES_REFUSED;
    }
    vec_push(&probes->allocators, {TAKE_FD(lazy->fd), TAKE(*sites, (site_list){})});
    return PROBES_ON;
}

static enum probes_state search(struct process_probes *probes) {
    AUTO(buffer_free) struct buffer scratch = {};
    int r = procfs_mappings(probes->target.pid, probes->target.tid, &scratch, add_file, probes);
    if (r < 0 && r != -ENOENT && r != -ESRCH)
        return PROBES_REFUSED;
    if (r < 0 || !scratch.len)
        return PROBES_NO_MEMORY;
    if (awaits_images(probes))
        return PROBES_BUSY;
    const struct image *first = probes->files.len ? image_of(probes->files.items) : NULL;
    if (first && allocator_is_go(first)) {
        struct proc_stat stat = {};
        procfs_stat(probes->target.pid, probes->target.pid, &scratch, &stat);
        probes->started_ns = stat.started_ns - clock_offset_ns(CLOCK_BOOTTIME);
        return PROBES_GO;
    }
    if (!probes->may_probe)
        return PROBES_DENIED;

    pthread_mutex_lock(&probes->prober->lock);
    const struct heap_program *program = probes->prober->program;
    pthread_mutex_unlock(&probes->prober->lock);
    if (!program)
        return PROBES_NO_PROGRAM;
    vec_foreach(known, &probes->files) {
        struct lazy_file lazy = {probes->prober, &known->file, -1};
        AUTO(vec_free) site_list sites = {};
        if (image_of(known))
            allocator_find_sites(image_of(known), (struct code_reader){read_code, &lazy},
                                 program->avoids_uretprobes, &sites);
        image_request_unref(TAKE_PTR(known->request));
        enum probes_state state = sites.len ? attach(probes, program, &lazy, &sites) : PROBES_ON;
        closep(&lazy.fd);
        if (state != PROBES_ON)
            return state;
    }
    return probes->allocators.len ? PROBES_ON : PROBES_NO_ALLOCATOR;
}

/* Whenever a probe comes off, the kernel takes its breakpoint out wherever nobody wants it. */
static void sweep(const struct process_probes *probes) {
    struct probe_target target = {probes->target.pid, probes->target.tid, HEAP_NO_SLOT};
    vec_foreach(allocator, &probes->allocators) {
        const struct heap_program *program = probes->prober->program;
        AUTO(uprobes_close) fd_list fds = {};
        if (program->has_links && target.tid == target.pid)
            attach_charging(probes, target, allocator->file_fd, &allocator->sites, &fds);
    }
}

static void run_search(struct io_job *job) {
    struct process_probes *probes = container_of(job, struct process_probes, job);
    if (probes->has_forked)
        sweep(probes);
    probes->state = search(probes);
}

/* Ending */

static void run_end(struct io_job *job) {
    struct process_probes *probes = container_of(job, struct process_probes, job);
    uprobes_close(&probes->attachments);
    if (probes->slot && probes->slot->blocks)
        heap_program_clear(probes->prober->program, probes->target.slot);
}

static void release_all(struct io_job *job) {
    struct process_probes *probes = container_of(job, struct process_probes, job);
    struct prober *prober = probes->prober;
    uprobes_close(&probes->attachments);
    vec_foreach(allocator, &probes->allocators) {
        closep(&allocator->file_fd);
        vec_free(&allocator->sites);
    }
    vec_foreach(known, &probes->files) {
        image_request_unref(known->request);
        free((char *)known->file.path);
    }
    if (probes->slot) {
        pthread_mutex_lock(&prober->lock);
        prober->is_taken[probes->target.slot] = false;
        user_shares_add(&prober->shares, probes->user, -1);
        pthread_mutex_unlock(&prober->lock);
    }
    vec_free(&probes->allocators);
    table_free(&probes->files);
    prober_unref(prober);
    free(probes);
}

static void end(struct process_probes *probes) {
    probes->job = (struct io_job){run_end, NULL, release_all, probes->job.resource};
    io_pool_submit(probes->prober->pool, &probes->job);
}

static void after_job(struct io_job *job) {
    struct process_probes *probes = container_of(job, struct process_probes, job);
    pthread_mutex_lock(&probes->prober->lock);
    probes->is_running = false;
    bool is_ending = probes->is_ending;
    pthread_mutex_unlock(&probes->prober->lock);
    if (is_ending)
        end(probes);
}

/* The owner's side */

struct process_probes *process_probes_new(struct prober *prober, int32_t pid, int32_t tid,
                                          uint32_t user, bool may_probe) {
    struct process_probes *probes = xnew(struct process_probes, 1);
    *probes = (struct process_probes){
        {run_search, NULL, after_job, process_resource(pid, PART_PROBES)},
        prober,
        user,
        may_probe,
        .state = PROBES_NO_ALLOCATOR,
        .target = {pid, tid},
    };
    prober->refs++;
    return probes;
}

void process_probes_free(struct process_probes *probes) {
    if (!probes)
        return;
    pthread_mutex_lock(&probes->prober->lock);
    probes->is_ending = true;
    bool is_running = probes->is_running;
    if (probes->slot) { /* which a job sets only with the lock */
        probes->slot->pid = 0;
        user_shares_add(&probes->prober->active_shares, probes->user, -1);
    }
    pthread_mutex_unlock(&probes->prober->lock);
    if (!is_running)
        end(probes);
}

void process_probes_search(struct process_probes *probes, bool has_forked, bool is_charged) {
    probes->has_forked = has_forked;
    probes->is_charged = is_charged;
    probes->is_running = true;
    io_pool_submit(probes->prober->pool, &probes->job);
}

enum probes_state process_probes_poll(struct process_probes *probes) {
    pthread_mutex_lock(&probes->prober->lock);
    bool is_running = probes->is_running;
    pthread_mutex_unlock(&probes->prober->lock);
    enum probes_state state = is_running ? PROBES_BUSY : probes->state;
    if (!is_running && state == PROBES_BUSY && !awaits_images(probes))
        process_probes_search(probes, false, probes->is_charged);
    return state;
}

struct heap_slot *process_probes_slot(const struct process_probes *probes) {
    return probes->slot;
}

int64_t process_probes_started_ns(const struct process_probes *probes) {
    return probes->started_ns;
}

const struct mapped_file *process_probes_program(const struct process_probes *probes,
                                                 uint64_t *ret_offset) {
    *ret_offset = probes->files.items[0].offset;
    return &probes->files.items[0].file;
}
