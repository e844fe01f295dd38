#include "capture/priority.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/pool.h"
#include "proc/procfs.h"

#define RAISED_NICE (-20)
#define MAX_SHARE_CPUS 2.0
#define BURST_NS (4 * NS_PER_SEC)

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

void priority_review(struct priority *priority) {
    if (!priority->is_granted || pthread_mutex_trylock(&priority->lock) != 0)
        return;
    int64_t elapsed_ns = monotonic_ns() - priority->reviewed_ns;
    if (elapsed_ns >= NS_PER_SEC) {
        bool was_demoted = priority->is_demoted;
        int64_t used_ns = renice_threads(priority, was_demoted ? 0 : RAISED_NICE);
        /* In the time that the share would take to pay for it. */
        int64_t excess_ns = (int64_t)((double)used_ns / priority->share_cpus) - elapsed_ns;
        priority->excess_ns = CLAMP(priority->excess_ns + excess_ns, 0, BURST_NS * 3 / 2);
        priority->reviewed_ns += elapsed_ns;
        bool is_demoted = priority->excess_ns > (was_demoted ? BURST_NS / 2 : BURST_NS);
        if (is_demoted != was_demoted)
            renice_threads(priority, is_demoted ? 0 : RAISED_NICE);
        if (is_demoted != was_demoted && priority->is_realtime)
            set_realtime(priority->reader, !is_demoted);
        priority->is_demoted = is_demoted;
    }
    pthread_mutex_unlock(&priority->lock);
}
