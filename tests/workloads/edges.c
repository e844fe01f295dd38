/* Spins once in a place that is hard to name or to unwind from: "edges PLACE MILLISECONDS". Prints
 * the nanoseconds that it took, and exits. */
#include <alloca.h>
#include <signal.h>

#include "workload.h"

#define SHORT_THREAD_NS (2 * MSEC)
#define OTHER_STACK_BYTES (256 << 10)

DEFINE_SPINNER(spin_leaf)

static DISTINCT _Noreturn void never_returns(int64_t cpu_ns) {
    reply(spin_leaf(cpu_ns));
    _exit(EXIT_SUCCESS);
}

/* The call is its last instruction, so the return address lies outside it. */
static DISTINCT int64_t run_noreturn(int64_t cpu_ns) {
    never_returns(cpu_ns);
}

/* The callee does so little that a good part of the time goes to the stub. */
static DISTINCT int64_t run_plt(int64_t cpu_ns) {
    int64_t start_ns = thread_cpu_ns();
    while (thread_cpu_ns() - start_ns < cpu_ns)
        for (int i = 0; i < 100000; i++)
            pthread_testcancel();
    return thread_cpu_ns() - start_ns;
}

static DISTINCT void *below_untouched(void *cpu_ns) {
    char buffer[16 << 10];
    __asm__ volatile("" : : "r"(buffer));
    *(int64_t *)cpu_ns = spin_leaf(*(int64_t *)cpu_ns);
    return NULL;
}

/* In a new thread, whose stack nothing has used before. */
static int64_t run_untouched(int64_t cpu_ns) {
    pthread_join(start_thread(below_untouched, &cpu_ns), NULL);
    return cpu_ns;
}

static DISTINCT int64_t run_vast(int64_t cpu_ns) {
    char buffer[900 << 10];
    __asm__ volatile("" : : "r"(buffer));
    return spin_leaf(cpu_ns);
}

static DISTINCT int64_t descend(int depth, int64_t cpu_ns) {
    char buffer[4 << 10];
    memset(buffer, depth, sizeof(buffer));
    __asm__ volatile("" : : "r"(buffer) : "memory");
    return depth > 1 ? descend(depth - 1, cpu_ns) : spin_leaf(cpu_ns);
}

/* 200 KiB, all of it touched. */
static DISTINCT int64_t run_deep(int64_t cpu_ns) {
    return descend(50, cpu_ns);
}

#ifdef __x86_64__
/* Its caller's frame can be found only from a word below the stack pointer. */
void count_in_red_zone(int64_t rounds);
__asm__(".pushsection .text\n"
        ".type count_in_red_zone, @function\n"
        "count_in_red_zone:\n"
        ".cfi_startproc\n"
        "mov %rsp, -16(%rsp)\n"
        /* CFA = *(rsp - 16) + 8 */
        ".cfi_escape 0x0f, 5, 0x77, 0x70, 0x06, 0x23, 8\n"
        "1: dec %rdi\n"
        "jnz 1b\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size count_in_red_zone, . - count_in_red_zone\n"
        ".popsection");
#else
static void count_in_red_zone(int64_t rounds) {
}
#endif

static DISTINCT int64_t run_redzone(int64_t cpu_ns) {
    int64_t start_ns = thread_cpu_ns();
    while (thread_cpu_ns() - start_ns < cpu_ns)
        count_in_red_zone(1000000);
    return thread_cpu_ns() - start_ns;
}

/* A frame of varying size that is also realigned has rules that are DWARF expressions. */
static DISTINCT int64_t run_realigned(int64_t cpu_ns) {
    _Alignas(128) char aligned[128];
    char *varying = alloca(64 + (size_t)cpu_ns % 64);
    __asm__ volatile("" : : "r"(aligned), "r"(varying) : "memory");
    return spin_leaf(cpu_ns);
}

static DISTINCT void on_signal(int number, siginfo_t *info, void *context) {
    int64_t *cpu_ns = info->si_value.sival_ptr;
    *cpu_ns = spin_leaf(*cpu_ns);
}

struct handling {
    int64_t cpu_ns;
    char stack[OTHER_STACK_BYTES];
};

static DISTINCT void *signal_self(void *context) {
    struct handling *handling = context;
    sigaltstack(&(stack_t){.ss_sp = handling->stack, .ss_size = OTHER_STACK_BYTES}, NULL);
    pthread_sigqueue(pthread_self(), SIGUSR1, (union sigval){.sival_ptr = &handling->cpu_ns});
    return NULL;
}

/* The handler's stack lies above the one that it interrupts. */
static int64_t run_altstack(int64_t cpu_ns) {
    struct handling handling = {cpu_ns};
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK},
              NULL);
    pthread_join(start_thread(signal_self, &handling), NULL);
    return handling.cpu_ns;
}

static DISTINCT void *short_thread(void *total_ns) {
    *(int64_t *)total_ns += spin_leaf(SHORT_THREAD_NS);
    return NULL;
}

static int64_t run_threads(int64_t cpu_ns) {
    int64_t total_ns = 0;
    for (int64_t i = 0; i < cpu_ns / SHORT_THREAD_NS; i++)
        pthread_join(start_thread(short_thread, &total_ns), NULL);
    return total_ns;
}

static const struct place {
    const char *name;
    int64_t (*run)(int64_t cpu_ns);
} places[] = {
    {"plain", spin_leaf},         {"noreturn", run_noreturn},   {"plt", run_plt},
    {"untouched", run_untouched}, {"realigned", run_realigned}, {"altstack", run_altstack},
    {"threads", run_threads},     {"vast", run_vast},           {"deep", run_deep},
    {"redzone", run_redzone},
};

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 3 && i < sizeof(places) / sizeof(places[0]); i++)
        if (strcmp(places[i].name, argv[1]) == 0) {
            reply(places[i].run(strtoll(argv[2], NULL, 10) * MSEC));
            return EXIT_SUCCESS;
        }
    errx(EXIT_FAILURE, "usage: edges PLACE MILLISECONDS");
}
