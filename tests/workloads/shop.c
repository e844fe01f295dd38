/* The service of docs/guide.md. It uses a tenth of a CPU until it is killed. On SIGUSR1 a second
 * thread works for two seconds; after SIGUSR2 each page takes half as long again. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "workload.h"

#define REQUEST_NS (100 * MSEC)

DEFINE_SPINNER(parse_request)
DEFINE_SPINNER(query_stock)
DEFINE_SPINNER(render_page)
DEFINE_SPINNER(rebuild_index)

static DISTINCT int64_t handle_request(bool is_regressed) {
    return parse_request(2 * MSEC) + query_stock(2 * MSEC) +
           render_page((is_regressed ? 9 : 6) * MSEC);
}

static void *worker(void *is_regressed) {
    prctl(PR_SET_NAME, "worker");
    /* Requests come at uneven times, or they would keep step with the sampling. */
    for (uint32_t turn = 0;; turn++) {
        int64_t spent_ns = handle_request(*(atomic_bool *)is_regressed);
        int64_t jitter_ns = (int64_t)(turn * 2654435761U % 20000) * 1000 - 10 * MSEC;
        if (spent_ns < REQUEST_NS / 2)
            usleep((useconds_t)((REQUEST_NS + jitter_ns - spent_ns) / 1000));
    }
    return NULL;
}

static DISTINCT void refresh_catalog(void) {
    rebuild_index(2000 * MSEC);
}

int main(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    atomic_bool is_regressed = false;
    start_thread(worker, &is_regressed);
    for (int received; sigwait(&signals, &received) == 0;) {
        if (received == SIGUSR1)
            refresh_catalog();
        else
            is_regressed = true;
    }
    return EXIT_FAILURE;
}
