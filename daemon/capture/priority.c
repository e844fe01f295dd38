#include "capture/priority.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/pool.h"
#include "proc/procfs.h"

#define RAISED_NICE (-20)
#define MAX_SHARE_CPUS 2.0
#define BURST_NS (4 * NS_PER_SEC)
#define QUIET_PART 10

/* Gives the threads that have not lowered themselves this nice value, and returns the CPU time that
 * they have used since the last call. */
static int64_t renice_threads(struct priority *priority, int nice) {
    AUTO(vec_free) struct proc_ids tids = {};
    struct thread_times before = TAKE(priority->threads, (struct thread_times){});
    int64_t used_ns = 0;
    procfs_threads(getpid(), &tids);
    vec_foreach(tid, &tids.all) {
        /* The id that pthread_getcpuclockid(3) gives. Only our own threads' clocks can be read. */
        struct timespec used;
        int present = getpriority(PRIO_PROCESS, (id_t)*tid);
        if (clock_gettime((clockid_t)(~(uint32_t)*tid << 3 | 6), &used) < 0 || present > 0)
            continue;
        if (present != nice)
            (void)setpriority(PRIO_PROCESS, (id_t)*tid, nice);
        int64_t cpu_ns = used.tv_sec * NS_PER_SEC + used.tv_nsec;
        used_ns += MAX(cpu_ns - table_put(&before.all, tid, NULL)->cpu_ns, 0);
        table_put(&priority->threads.all, tid, NULL)->cpu_ns = cpu_ns;
    }
    table_free(&before.all);
    return used_ns;
}

void priority_init(struct priority *priority) {
    *priority = (struct priority){
        .is_granted =
            getpriority(PRIO_PROCESS, 0) <= 0 && setpriority(PRIO_PROCESS, 0, RAISED_NICE) == 0,
        .share_cpus = MIN(pool_usable_cpus() / 4.0, MAX_SHARE_CPUS),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .checked_ns = monotonic_ns(),
        .reviewed_ns = monotonic_ns(),
    };
    if (priority->is_granted)
        renice_threads(priority, RAISED_NICE);
}

static bool set_realtime(pthread_t thread, bool is_realtime) {
    return pthread_setschedparam(thread, is_realtime ? SCHED_FIFO : SCHED_OTHER,
                                 &(struct sched_param){is_realtime}) == 0;
}

void priority_raise_reader(struct priority *priority, pthread_t reader) {
    pthread_mutex_lock(&priority->lock);
    priority->reader = reader;
    priority->is_realtime = priority->is_granted && set_realtime(reader, true);
    pthread_mutex_unlock(&priority->lock);
}

void priority_free(struct priority *priority) {
    table_free(&priority->threads.all);
}

/* Returns whether `is_exceeded` has changed. */
static bool charge(struct cpu_cap *cap, double share_cpus, int64_t used_ns, int64_t elapsed_ns) {
    int64_t excess_ns = cap->excess_ns + (int64_t)((double)used_ns / share_cpus) - elapsed_ns;
    cap->excess_ns = CLAMP(excess_ns, 0, BURST_NS * 3 / 2);
    bool is_exceeded = cap->excess_ns > (cap->is_exceeded ? BURST_NS / 2 : BURST_NS);
    return TAKE(cap->is_exceeded, is_exceeded) != is_exceeded;
}

static void review(struct priority *priority, int64_t elapsed_ns) {
    struct cpu_cap *cap = &priority->cap;
    int64_t used_ns = renice_threads(priority, cap->is_exceeded ? 0 : RAISED_NICE);
    if (charge(cap, priority->share_cpus, used_ns, elapsed_ns))
        renice_threads(priority, cap->is_exceeded ? 0 : RAISED_NICE);
    priority->is_demoted = cap->is_exceeded;

    clockid_t clock;
    if (!priority->is_realtime || pthread_getcpuclockid(priority->reader, &clock) != 0)
        return;
    int64_t cpu_ns = clock_ns(clock);
    used_ns = cpu_ns - TAKE(priority->reader_cpu_ns, cpu_ns);
    if (charge(&priority->reader_cap, priority->share_cpus, used_ns, elapsed_ns))
        set_realtime(priority->reader, !priority->reader_cap.is_exceeded);
}

/* Then no thread needs a look, which on a quiet host would be a good part of the daemon's work. */
static bool is_far_below_share(struct priority *priority, int64_t elapsed_ns) {
    int64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    int64_t used_ns = cpu_ns - TAKE(priority->process_cpu_ns, cpu_ns);
    return !priority->cap.excess_ns && !priority->reader_cap.excess_ns &&
           (double)used_ns < priority->share_cpus * (double)elapsed_ns / QUIET_PART;
}

void priority_review(struct priority *priority) {
    if (!priority->is_granted || pthread_mutex_trylock(&priority->lock) != 0)
        return;
    int64_t now_ns = monotonic_ns();
    if (now_ns - priority->checked_ns >= NS_PER_SEC &&
        !is_far_below_share(priority, now_ns - TAKE(priority->checked_ns, now_ns)))
        review(priority, now_ns - TAKE(priority->reviewed_ns, now_ns));
    pthread_mutex_unlock(&priority->lock);
}
