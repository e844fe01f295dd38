#include "record/resident_memory.h"

#include <fcntl.h>
#include <stdio.h>

#include "kernel/chosen_pages.h"
#include "proc/procfs.h"

#define CHECK_NS (900 * NS_PER_MSEC)
/* A page is looked up again after half of the time that it has been held, and at least so often. */
#define MAX_UNCHECKED_NS (120 * NS_PER_SEC)
/* A page takes about a microsecond. These are the pauses, for each page, between checks of all. */
#define SHRUNK_PAUSE_NS 200000
#define ASKED_PAUSE_NS 20000
/* Under way at once: for one session, so that no session's stuck ones hold up another's. */
#define MAX_CHECKS 32
/* After so many in a row, the process is taken to have gone without a word. */
#define MAX_FAILURES 3
/* Of the largest huge page. */
#define MAX_FAULT_GROUPS 128
#define UNREADABLE_CAUSE "perfd may not read a process's pagemap; it needs CAP_SYS_PTRACE"

#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_OF_FILE (UINT64_C(1) << 61)
#define PAGE_IS_EXCLUSIVE (UINT64_C(1) << 56)

struct checked_page {
    uint64_t number, entry;
    int64_t taken_ns; /* which tells its holding from a later one */
};

struct page_check {
    struct io_job job;
    atomic_uint refs; /* the list's and the job's */
    unsigned slot;
    int32_t pid;
    int64_t time_ns; /* that its results are stored under */
    VEC(struct checked_page) pages;
    int result;
    _Atomic int64_t done_ns; /* stored after the results */

    pthread_mutex_t lock;
    const struct resident_memory *awaited_by; /* or NULL */
    bool was_announced;
};

static uint64_t page_of(uint64_t address) {
    return address / (uint64_t)getpagesize();
}

static size_t list_pages(const struct sample_value *value, uint64_t pages[MAX_FAULT_GROUPS]) {
    uint64_t first = page_of(value->address), end = first + page_of(value->amount);
    size_t count = 0;
    if (value->type == VALUE_FAULT)
        pages[count++] = first;
    for (uint64_t group = first / PAGES_PER_GROUP;
         value->type == VALUE_PAGES && group * PAGES_PER_GROUP < end && count < MAX_FAULT_GROUPS;
         group++)
        if (chosen_page(group) >= first && chosen_page(group) < end)
            pages[count++] = chosen_page(group);
    return count;
}

void resident_take(struct recording *recording, const struct sample_message *sample) {
    const struct record_origin *origin = &sample->sample.origin;
    uint64_t pages[MAX_FAULT_GROUPS];
    for (size_t i = list_pages(&sample->value, pages); i-- > 0;) {
        struct holder *holder =
            holdings_take(recording, (struct holder_key){origin->pid, HOLDING_RESIDENT},
                          (struct holding){pages[i], PAGES_PER_GROUP * (uint64_t)getpagesize(),
                                           .taken_ns = origin->time_ns});
        if (!holder)
            return;
        holder->is_sampled = sample->value.type == VALUE_FAULT;
        holder->due_ns = MIN(holder->due_ns ?: INT64_MAX, origin->time_ns + CHECK_NS);
    }
}

void resident_trace(struct recording *recording, const struct modules *modules,
                    const struct sample_message *sample, const struct traced_stack *stack) {
    uint64_t pages[MAX_FAULT_GROUPS];
    holdings_trace(recording, HOLDING_RESIDENT, pages, list_pages(&sample->value, pages), modules,
                   sample, stack);
}

/* Each holding goes to the chosen page of the group that most of its own has moved to. The last may
 * land beyond what was touched, and is then released by the next check. */
void resident_move(struct recording *recording, const struct holding_message *move,
                   int64_t time_ns) {
    struct holder *holder = holder_find(recording, HOLDING_RESIDENT, move->pid);
    if (!holder)
        return;
    uint64_t first = page_of(move->address), pages = page_of(move->size_bytes);
    uint64_t distance = page_of(move->target) - first + PAGES_PER_GROUP / 2;
    AUTO(vec_free) VEC(struct holding) moved = {};
    bool takes_all = pages / PAGES_PER_GROUP >= holder->all.len; /* which is then quicker */
    for (size_t i = takes_all ? holder->all.len : pages / PAGES_PER_GROUP + 2; i-- > 0;) {
        uint64_t page =
            takes_all ? holder->all.items[i].key : chosen_page(first / PAGES_PER_GROUP + i);
        struct holding *holding = page - first < pages ? table_find(&holder->all, &page) : NULL;
        if (!holding)
            continue;
        vec_push(&moved, *holding)->key =
            chosen_page((page - page % PAGES_PER_GROUP + distance) / PAGES_PER_GROUP);
        table_remove(&holder->all, holding);
    }
    vec_foreach(holding, &moved) {
        struct holding *stale = table_find(&holder->all, &holding->key);
        if (stale)
            holding_release(recording, holder, stale, UINT64_MAX, time_ns);
        holding->seen_ns = holding->seen_ns ?: time_ns;
        *table_put(&holder->all, &holding->key, NULL) = *holding;
        if (holding->state == HOLDING_WAITING)
            holder->moved_ns = MAX(holder->moved_ns, holding->taken_ns);
    }
    holder->uses_mremap = true;
}

void resident_note_size(struct recording *recording, const struct size_message *size) {
    struct holder *holder = holder_find(recording, HOLDING_RESIDENT, size->pid);
    int64_t own_bytes = (int64_t)size_own_bytes(&size->size);
    if (!holder)
        return;
    bool has_shrunk = own_bytes + MAX(own_bytes / 32, (int64_t)MIB) < holder->expected_bytes;
    if (has_shrunk || own_bytes > holder->expected_bytes)
        holder->expected_bytes = own_bytes;
    if (has_shrunk) {
        holder->has_shrunk = true;
        holder->due_ns = 1;
    }
}

static int read_pages(struct page_check *check, int32_t id) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/%" PRId32 "/task/%" PRId32 "/pagemap", check->pid, id);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    vec_foreach(page, &check->pages) {
        /* It reads as empty once the process has let go of its memory. */
        ssize_t size_bytes = pread(fd, &page->entry, sizeof(page->entry),
                                   (off_t)(page->number * sizeof(page->entry)));
        if (size_bytes != sizeof(page->entry))
            return size_bytes < 0 ? -errno : -ESRCH;
    }
    return 0;
}

static bool has_left(int result) {
    return result == -ESRCH || result == -ENOENT;
}

static void run_check(struct io_job *job) {
    struct page_check *check = container_of(job, struct page_check, job);
    check->result = read_pages(check, check->pid);
    AUTO(vec_free) struct proc_ids tids = {};
    if (has_left(check->result)) /* the first thread, but perhaps not the others */
        procfs_threads(check->pid, &tids);
    for (size_t i = 0; i < tids.all.len && has_left(check->result); i++)
        check->result = read_pages(check, tids.all.items[i]);
}

static void check_unref(struct page_check *check) {
    if (--check->refs > 0)
        return;
    vec_free(&check->pages);
    free(check);
}

static void end_check(struct io_job *job) {
    struct page_check *check = container_of(job, struct page_check, job);
    pthread_mutex_lock(&check->lock);
    check->done_ns = monotonic_ns();
    if (check->awaited_by)
        check->awaited_by->on_done(check->awaited_by->context);
    pthread_mutex_unlock(&check->lock);
    check_unref(check);
}

static void set_awaited(struct page_check *check, const struct resident_memory *memory) {
    pthread_mutex_lock(&check->lock);
    check->awaited_by = memory;
    if (memory && check->done_ns && !TAKE(check->was_announced, true))
        memory->on_done(memory->context);
    pthread_mutex_unlock(&check->lock);
}

static int64_t due_ns_of(const struct holding *holding) {
    int64_t held_ns = holding->seen_ns - holding->taken_ns;
    return holding->seen_ns ? holding->seen_ns + CLAMP(held_ns / 2, CHECK_NS, MAX_UNCHECKED_NS) : 0;
}

static void start_check(struct resident_memory *memory, unsigned slot, struct holder *holder,
                        int64_t time_ns, bool is_asked) {
    int64_t pause_ns = (int64_t)holder->all.len * (is_asked ? ASKED_PAUSE_NS : SHRUNK_PAUSE_NS);
    bool is_whole =
        (is_asked || holder->has_shrunk) && time_ns - holder->wholly_checked_ns >= pause_ns;
    if (is_whole) {
        holder->wholly_checked_ns = time_ns;
        holder->has_shrunk = false;
    }
    struct page_check *check = xnew(struct page_check, 1);
    *check = (struct page_check){
        {run_check, NULL, end_check},     2, slot, holder->key.pid, time_ns, .result = -ECANCELED,
        .lock = PTHREAD_MUTEX_INITIALIZER};
    int64_t due_ns = time_ns + (holder->has_shrunk ? 0 : MAX_UNCHECKED_NS);
    vec_foreach(holding, &holder->all) {
        if (is_whole || due_ns_of(holding) <= time_ns)
            vec_push(&check->pages, {holding->key, .taken_ns = holding->taken_ns});
        else
            due_ns = MIN(due_ns, due_ns_of(holding));
    }
    holder->checked_ns = MAX(holder->checked_ns, time_ns);
    holder->due_ns = MAX(due_ns, time_ns + CHECK_NS);
    if (!check->pages.len) {
        free(check);
        return;
    }
    check->job.resource = process_resource(check->pid, PART_PAGES);
    holder->check = check;
    vec_push(&memory->checks, check);
    io_pool_submit(memory->pool, &check->job);
}

/* A sampled fault may also have been one that maps the page of zeroes, which nobody owns. */
static bool is_held(const struct holder *holder, const struct holding *holding, uint64_t entry) {
    return entry & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED) && !(entry & PAGE_IS_OF_FILE) &&
           (!holder->is_sampled || holding->seen_ns || entry & PAGE_IS_EXCLUSIVE);
}

static void apply(struct recording *recording, struct holder *holder,
                  const struct page_check *check) {
    holder->check = NULL;
    holder->failures = check->result < 0 ? holder->failures + 1 : 0;
    if (check->result == -EACCES || check->result == -EPERM)
        holdings_take_message(recording,
                              &(struct holding_message){HOLDING_MISS, HOLDING_RESIDENT,
                                                        .since_ns = check->time_ns - CHECK_NS,
                                                        .cause = UNREADABLE_CAUSE},
                              check->time_ns);
    if (check->result < 0 && holder->failures < MAX_FAILURES) {
        holder->due_ns = check->time_ns + CHECK_NS;
        return;
    }
    vec_foreach(page, &check->pages) {
        struct holding *holding = table_find(&holder->all, &page->number);
        if (!holding || holding->taken_ns != page->taken_ns)
            continue;
        if (check->result < 0 || !is_held(holder, holding, page->entry)) {
            holding_release(recording, holder, holding, UINT64_MAX, check->time_ns);
            continue;
        }
        holder->expected_bytes += holding->seen_ns ? 0 : (int64_t)holding->bytes;
        holding->seen_ns = MAX(check->time_ns, holding->taken_ns);
        holder->due_ns = MIN(holder->due_ns, due_ns_of(holding));
    }
}

/* A page may be missing because of a move that is still in the queue, so results wait until the
 * messages have caught up with them. A query does not wait for that unless moves are likely. */
static void collect(struct resident_memory *memory, int64_t present_ns, session_mask asked) {
    size_t kept = 0;
    vec_foreach(entry, &memory->checks) {
        struct page_check *check = *entry;
        struct recording *recording = memory->recordings[check->slot];
        struct holder *holder = holder_find(recording, HOLDING_RESIDENT, check->pid);
        bool is_wanted = holder && holder->check == check;
        int64_t done_ns = check->done_ns;
        bool is_urgent = asked & SLOT_MASK(check->slot) && !(is_wanted && holder->uses_mremap);
        if (!done_ns || (done_ns > present_ns && !is_urgent)) {
            memory->checks.items[kept++] = check;
            continue;
        }
        if (is_wanted)
            apply(recording, holder, check);
        set_awaited(check, NULL);
        check_unref(check);
    }
    memory->checks.len = kept;
}

/* Returns whether any process has had no check from `asked_ns` on that has ended. That is 0 at a
 * tick. */
static bool review(struct resident_memory *memory, unsigned slot, int64_t time_ns,
                   int64_t asked_ns) {
    struct holdings *holdings = recording_holdings(memory->recordings[slot]);
    size_t checks = 0;
    vec_foreach(check, &memory->checks)
        checks += (*check)->slot == slot;
    bool any_waits = false;
    for (size_t i = holdings->holders.len; i-- > 0;) {
        struct holder *holder = &holdings->holders.items[i];
        bool is_due = asked_ns ? holder->checked_ns < asked_ns : holder->due_ns <= time_ns;
        if (holder->key.event != HOLDING_RESIDENT)
            continue;
        if (is_due && !holder->check && !holder->all.len) {
            holder_drop(holdings, holder);
            continue;
        }
        if (is_due && !holder->check && checks < MAX_CHECKS) {
            start_check(memory, slot, holder, time_ns, asked_ns);
            checks += holder->check != NULL;
        }
        any_waits |=
            holder->checked_ns < asked_ns || (holder->check && holder->check->time_ns <= asked_ns);
    }
    return any_waits;
}

void resident_tick(struct resident_memory *memory, session_mask sessions, int64_t time_ns) {
    collect(memory, time_ns, 0);
    mask_foreach(slot, memory->pool ? sessions : 0)
        review(memory, (unsigned)slot, time_ns, 0);
}

bool resident_awaits(struct resident_memory *memory, session_mask sessions, int64_t time_ns,
                     int64_t present_ns) {
    /* Just before, so that the releases are in a window that ends then. */
    int64_t asked_ns = time_ns - NS_PER_USEC;
    bool any_waits = false;
    collect(memory, present_ns, sessions);
    mask_foreach(slot, memory->pool ? sessions : 0)
        any_waits |= review(memory, (unsigned)slot, asked_ns, asked_ns);
    vec_foreach(check, &memory->checks) {
        if (any_waits && sessions & SLOT_MASK((*check)->slot))
            set_awaited(*check, memory);
    }
    return any_waits;
}

void resident_leave(struct resident_memory *memory, session_mask sessions) {
    size_t kept = 0;
    vec_foreach(check, &memory->checks) {
        if (!(sessions & SLOT_MASK((*check)->slot))) {
            memory->checks.items[kept++] = *check;
            continue;
        }
        set_awaited(*check, NULL);
        check_unref(*check);
    }
    memory->checks.len = kept;
    if (!kept)
        vec_free(&memory->checks);
}
