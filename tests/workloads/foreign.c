/* For building with other C libraries and word sizes: "foreign PLACE MILLISECONDS" spins once in
 * that place, prints the nanoseconds that it took, and exits. */
#include <signal.h>
#include <ucontext.h>

#include "workload.h"

#define OTHER_STACK_BYTES (256 << 10)

static int64_t wanted_ns, spent_ns;
static char other_stack[OTHER_STACK_BYTES];

static DISTINCT void spin_leaf(void) {
    spent_ns = spin(wanted_ns);
}

static DISTINCT void run_plain(void) {
    spin_leaf();
}

static DISTINCT void count_down(int rounds) {
    while (rounds--)
        __asm__ volatile("");
}

/* Its frame is larger than what a recording by frame pointers copies. */
static DISTINCT void run_frameless(void) {
    char buffer[1024];
    for (int64_t start_ns = thread_cpu_ns(); spent_ns < wanted_ns;) {
        __asm__ volatile("" : : "r"(buffer) : "memory");
        count_down(1000000);
        spent_ns = thread_cpu_ns() - start_ns;
    }
}

static DISTINCT int compare(const void *a, const void *b) {
    spin_leaf();
    return 0;
}

static DISTINCT void run_sorting(void) {
    int pair[2] = {};
    qsort(pair, 2, sizeof(*pair), compare);
}

static DISTINCT void *in_thread(void *unused) {
    spin_leaf();
    return NULL;
}

static void run_thread(void) {
    pthread_join(start_thread(in_thread, NULL), NULL);
}

static DISTINCT void on_signal(int number) {
    spin_leaf();
}

static DISTINCT void raise_signal(int flags) {
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL);
    raise(SIGUSR1);
}

static void run_signal(void) {
    raise_signal(0);
}

static void run_altstack(void) {
    raise_signal(SA_ONSTACK);
}

#ifdef __GLIBC__
static void run_fiber(void) {
    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)};
    fiber.uc_link = &home;
    makecontext(&fiber, run_plain, 0);
    swapcontext(&home, &fiber);
}
#endif

static const struct place {
    const char *name;
    void (*run)(void);
} places[] = {
    {"plain", run_plain},   {"sorting", run_sorting},   {"thread", run_thread},
    {"signal", run_signal}, {"altstack", run_altstack}, {"frameless", run_frameless},
#ifdef __GLIBC__
    {"fiber", run_fiber},
#endif
};

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 3 && i < sizeof(places) / sizeof(places[0]); i++)
        if (strcmp(places[i].name, argv[1]) == 0) {
            wanted_ns = strtoll(argv[2], NULL, 10) * MSEC;
            places[i].run();
            reply(spent_ns);
            return EXIT_SUCCESS;
        }
    errx(EXIT_FAILURE, "usage: foreign PLACE MILLISECONDS");
}
