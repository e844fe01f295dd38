/* A process that does what a test tells it, one "COMMAND [NUMBER [TEXT]]" a line. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

#define RECURSION_DEPTH 20
#define PAGE_BYTES 4096
#define CHURN_BATCH 100

struct request {
    int64_t number;
    const char *text;
};

static void serve(void);

DEFINE_SPINNER(spin_first)
DEFINE_SPINNER(spin_second)
DEFINE_SPINNER(spin_leaf)

/* The symbols that C++ and Rust compilers give to shop::Cart::total(long) and shop::cart::total. */
static int64_t spin_cxx(int64_t cpu_ns) __asm__("_ZN4shop4Cart5totalEl");
static int64_t spin_rust(int64_t cpu_ns) __asm__("_RNvNtCs1234_4shop4cart5total");
DEFINE_SPINNER(spin_cxx)
DEFINE_SPINNER(spin_rust)

/* In the commands that spin, the number is milliseconds of CPU and the answer is nanoseconds. */

static DISTINCT int64_t run_first(struct request request) {
    return spin_first(request.number * MSEC);
}

static DISTINCT int64_t run_second(struct request request) {
    return spin_second(request.number * MSEC);
}

static DISTINCT int64_t run_mangled(struct request request) {
    return spin_cxx(request.number * MSEC) + spin_rust(request.number * MSEC);
}

static DISTINCT int64_t recurse(int depth, int64_t cpu_ns) {
    return depth > 1 ? recurse(depth - 1, cpu_ns) : spin_leaf(cpu_ns);
}

static DISTINCT int64_t run_recursive(struct request request) {
    return recurse(RECURSION_DEPTH, request.number * MSEC);
}

/* Every page is touched, because the kernel's copy of a stack ends at one that is not resident. */
static DISTINCT int64_t run_deep(struct request request) {
    volatile char buffer[20 << 10];
    for (size_t i = 0; i < sizeof(buffer); i += PAGE_BYTES / 2)
        buffer[i] = 0;
    return spin_leaf(request.number * MSEC) + buffer[0];
}

static DISTINCT void on_signal(int number, siginfo_t *info, void *context) {
    spin_leaf(info->si_value.sival_int * MSEC);
}

static DISTINCT int64_t run_in_handler(struct request request) {
    int64_t start_ns = thread_cpu_ns();
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO},
              NULL);
    pthread_sigqueue(pthread_self(), SIGUSR1, (union sigval){.sival_int = (int)request.number});
    return thread_cpu_ns() - start_ns;
}

static DISTINCT int64_t run_in_vdso(struct request request) {
    int64_t start_ns = thread_cpu_ns();
    struct timespec now;
    while (thread_cpu_ns() - start_ns < request.number * MSEC)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return thread_cpu_ns() - start_ns;
}

static DISTINCT int64_t run_in_kernel(struct request request) {
    const size_t size_bytes = 1 << 20;
    char *buffer = map_shared(size_bytes);
    int fd = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    int64_t start_ns = thread_cpu_ns();
    while (thread_cpu_ns() - start_ns < request.number * MSEC)
        if (read(fd, buffer, size_bytes) < 0)
            err(EXIT_FAILURE, "/dev/zero");
    close(fd);
    munmap(buffer, size_bytes);
    return thread_cpu_ns() - start_ns;
}

/* Loads the library that the text names, spins in it and unloads it. Answers with where it was. */
static DISTINCT int64_t run_plugin(struct request request) {
    void *library = dlopen(request.text, RTLD_NOW);
    int64_t (*entry)(int64_t) = library ? dlsym(library, "plugin_run") : NULL;
    if (!entry)
        errx(EXIT_FAILURE, "%s", dlerror());
    entry(request.number * MSEC);
    dlclose(library);
    return (intptr_t)entry;
}

/* The new name is in hexadecimal, so that it can hold any byte. */
static int64_t run_rename(struct request request) {
    char name[16] = "";
    for (size_t i = 0; i < strlen(request.text) / 2 && i < sizeof(name) - 1; i++) {
        char digits[] = {request.text[2 * i], request.text[2 * i + 1], '\0'};
        name[i] = (char)strtol(digits, NULL, 16);
    }
    return prctl(PR_SET_NAME, name);
}

/* The new program's "ready" is the answer. */
static int64_t run_exec(struct request request) {
    execl(request.text, request.text, (char *)NULL);
    err(EXIT_FAILURE, "%s", request.text);
}

/* The parent exits; the child answers with its PID and carries on. */
static int64_t run_fork(struct request request) {
    if (fork_or_die() > 0)
        _exit(EXIT_SUCCESS);
    return getpid();
}

/* A child spins and exits. Answers with its PID. */
static DISTINCT int64_t run_child(struct request request) {
    pid_t child = fork_or_die();
    if (child == 0) {
        spin_leaf(request.number * MSEC);
        _exit(EXIT_SUCCESS);
    }
    return waitpid(child, NULL, 0);
}

static int exit_at_once(void *unused) {
    return EXIT_SUCCESS;
}

/* The number is how many child processes. They borrow our memory, which makes them cheap. */
static int64_t run_churn(struct request request) {
    static _Alignas(16) char stacks[CHURN_BATCH][PAGE_BYTES];
    for (int64_t left = request.number; left > 0; left -= CHURN_BATCH) {
        pid_t children[CHURN_BATCH];
        int count = left < CHURN_BATCH ? (int)left : CHURN_BATCH;
        for (int i = 0; i < count; i++) {
            children[i] = clone(exit_at_once, stacks[i] + PAGE_BYTES, CLONE_VM | SIGCHLD, NULL);
            if (children[i] < 0)
                err(EXIT_FAILURE, "clone");
        }
        for (int i = 0; i < count; i++)
            waitpid(children[i], NULL, 0);
    }
    return request.number;
}

/* The saved id stays root's, as the way back. */
static int64_t run_uid(struct request request) {
    return setresuid((uid_t)request.number, (uid_t)request.number, 0);
}

static int64_t run_hide(struct request request) {
    return prctl(PR_SET_DUMPABLE, 0);
}

static DISTINCT void *take_over(void *unused) {
    reply(gettid());
    serve();
    exit(EXIT_SUCCESS);
}

/* The main thread exits; another answers with its id and carries on. */
static int64_t run_leave(struct request request) {
    start_thread(take_over, NULL);
    pthread_exit(NULL);
}

static void *park(void *unused) {
    for (;;)
        pause();
    return NULL;
}

static int64_t run_park(struct request request) {
    for (int64_t i = 0; i < request.number; i++)
        start_thread(park, NULL);
    return request.number;
}

static const struct command {
    const char *name;
    int64_t (*run)(struct request request);
} commands[] = {
    {"first", run_first},     {"second", run_second},
    {"mangled", run_mangled}, {"recursive", run_recursive},
    {"deep", run_deep},       {"handler", run_in_handler},
    {"vdso", run_in_vdso},    {"kernel", run_in_kernel},
    {"plugin", run_plugin},   {"rename", run_rename},
    {"exec", run_exec},       {"fork", run_fork},
    {"leave", run_leave},     {"park", run_park},
    {"child", run_child},     {"uid", run_uid},
    {"churn", run_churn},     {"hide", run_hide},
};

static const struct command *find_command(const char *name) {
    for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    errx(EXIT_FAILURE, "unknown command '%s'", name);
}

static DISTINCT void serve(void) {
    char line[1024];
    while (read_line(line, sizeof(line))) {
        char *rest = line;
        const struct command *command = find_command(strsep(&rest, " "));
        struct request request = {.text = ""};
        if (rest) {
            request.number = strtoll(rest, &rest, 10);
            request.text = rest + strspn(rest, " ");
        }
        reply(command->run(request));
    }
}

int main(void) {
    announce_ready();
    serve();
    return EXIT_SUCCESS;
}
