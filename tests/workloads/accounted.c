/* Spends CPU time in the kinds of task that profilers miss, and measures it by their own clocks.
 *
 * Given a number of milliseconds, it spends that much in each of five functions, and answers with a
 * JSON object of the nanoseconds that each one really took. */
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "workload.h"

#define THREAD_NS (2 * MSEC)
#define CHILD_NS (4 * MSEC)

struct ledger {
    sem_t start, finished;
    int64_t budget_ns;
    _Atomic int64_t main_ns, earlier_child_ns, orphan_ns, threads_ns, children_ns;
};

DEFINE_SPINNER(in_main)
DEFINE_SPINNER(in_earlier_child)
DEFINE_SPINNER(in_orphan)
DEFINE_SPINNER(in_short_thread)
DEFINE_SPINNER(in_short_child)

static void start_earlier_child(struct ledger *ledger) {
    if (fork_or_die() > 0)
        return;
    sem_wait(&ledger->start);
    ledger->earlier_child_ns = in_earlier_child(ledger->budget_ns);
    sem_post(&ledger->finished);
    _exit(EXIT_SUCCESS);
}

/* Returns once the orphan's parent has gone. */
static void start_orphan(struct ledger *ledger) {
    pid_t parent = fork_or_die();
    if (parent > 0) {
        waitpid(parent, NULL, 0);
        return;
    }
    if (fork_or_die() == 0) {
        sem_wait(&ledger->start);
        ledger->orphan_ns = in_orphan(ledger->budget_ns);
        sem_post(&ledger->finished);
    }
    _exit(EXIT_SUCCESS);
}

static void *short_thread(void *argument) {
    struct ledger *ledger = argument;
    ledger->threads_ns += in_short_thread(THREAD_NS);
    return NULL;
}

static void run_short_child(struct ledger *ledger) {
    pid_t child = fork_or_die();
    if (child == 0) {
        ledger->children_ns += in_short_child(CHILD_NS);
        _exit(EXIT_SUCCESS);
    }
    waitpid(child, NULL, 0);
}

int main(void) {
    struct ledger *ledger = map_shared(sizeof(*ledger));
    sem_init(&ledger->start, true, 0);
    sem_init(&ledger->finished, true, 0);
    start_earlier_child(ledger);
    announce_ready();

    char line[32];
    if (!read_line(line, sizeof(line)))
        return EXIT_FAILURE;
    ledger->budget_ns = strtoll(line, NULL, 10) * MSEC;

    start_orphan(ledger);
    sem_post(&ledger->start);
    sem_post(&ledger->start);
    ledger->main_ns = in_main(ledger->budget_ns);
    while (ledger->threads_ns < ledger->budget_ns)
        pthread_join(start_thread(short_thread, ledger), NULL);
    while (ledger->children_ns < ledger->budget_ns)
        run_short_child(ledger);
    sem_wait(&ledger->finished);
    sem_wait(&ledger->finished);

    printf("{\"in_main\": %" PRId64 ", \"in_earlier_child\": %" PRId64 ", \"in_orphan\": %" PRId64
           ", \"in_short_thread\": %" PRId64 ", \"in_short_child\": %" PRId64 "}\n",
           ledger->main_ns, ledger->earlier_child_ns, ledger->orphan_ns, ledger->threads_ns,
           ledger->children_ns);
    return EXIT_SUCCESS;
}
