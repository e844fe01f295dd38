/* What `dev demo` records when it is given no PID: a mock service with two busy threads and a
 * stream of short-lived children. It runs until it is killed. */
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

#define ORDER_COUNT 1000

static DISTINCT int compare_prices(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static DISTINCT void sort_orders(void) {
    uint32_t prices[ORDER_COUNT];
    for (size_t i = 0; i < ORDER_COUNT; i++)
        prices[i] = (uint32_t)i * 2654435761U;
    qsort(prices, ORDER_COUNT, sizeof(prices[0]), compare_prices);
}

static void *sorter(void *unused) {
    prctl(PR_SET_NAME, "sorter");
    for (;;) {
        for (int i = 0; i < 20; i++)
            sort_orders();
        usleep(3000);
    }
    return NULL;
}

DEFINE_SPINNER(parse_request)
DEFINE_SPINNER(render_page)
DEFINE_SPINNER(compress_log)

static void *responder(void *unused) {
    prctl(PR_SET_NAME, "responder");
    for (;;) {
        parse_request(1 * MSEC);
        render_page(3 * MSEC);
        usleep(3000);
    }
    return NULL;
}

int main(void) {
    start_thread(sorter, NULL);
    start_thread(responder, NULL);
    for (;;) {
        pid_t child = fork_or_die();
        if (child == 0) {
            prctl(PR_SET_NAME, "archiver");
            compress_log(200 * MSEC);
            _exit(EXIT_SUCCESS);
        }
        waitpid(child, NULL, 0);
        sleep(1);
    }
}
