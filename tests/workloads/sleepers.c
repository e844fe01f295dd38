/* Waits for each kind of waker, one "COMMAND [NUMBER [NUMBER]]" a line. Each answers with a number,
 * or with the nanoseconds that it spent in each function, as JSON. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "workload.h"

#define MAX_THREADS 2000
#define BLOCK_BYTES 4096

/* Each returns how long it was off its CPU. */
#define DEFINE_SLEEPER(name)                                                                       \
    static DISTINCT int64_t name(int64_t usec) {                                                   \
        int64_t start_ns = now_ns() - thread_cpu_ns();                                             \
        usleep((useconds_t)usec);                                                                  \
        return now_ns() - thread_cpu_ns() - start_ns;                                              \
    }

DEFINE_SLEEPER(sleep_often)
DEFINE_SLEEPER(sleep_seldom)
DEFINE_SLEEPER(sleep_long)

/* For this many rounds: twenty sleeps of 20 us, and one of 1 ms. */
static void run_short(int64_t rounds, int64_t unused) {
    int64_t often_ns = 0, seldom_ns = 0;
    prctl(PR_SET_TIMERSLACK, 1);
    for (int64_t round = 0; round < rounds; round++) {
        for (int i = 0; i < 20; i++)
            often_ns += sleep_often(20);
        seldom_ns += sleep_seldom(1000);
    }
    dprintf(STDOUT_FILENO, "{\"sleep_often\":%" PRId64 ",\"sleep_seldom\":%" PRId64 "}\n", often_ns,
            seldom_ns);
}

/* For this many rounds: a sleep of 11 ms, after this many short ones. */
static void run_long(int64_t rounds, int64_t short_ones) {
    int64_t long_ns = 0;
    prctl(PR_SET_TIMERSLACK, 1);
    for (int64_t round = 0; round < rounds; round++) {
        for (int64_t i = 0; i < short_ones; i++)
            sleep_often(20);
        long_ns += sleep_long(11000);
    }
    reply(long_ns);
}

static DISTINCT void *doze(void *rounds) {
    for (int64_t round = 0; round < *(int64_t *)rounds; round++)
        sleep_long(11000);
    return NULL;
}

/* This many threads each sleep for 11 ms this many times. */
static void run_many(int64_t count, int64_t rounds) {
    static pthread_t threads[MAX_THREADS];
    if (count > MAX_THREADS)
        errx(EXIT_FAILURE, "at most %d threads", MAX_THREADS);
    for (int64_t i = 0; i < count; i++)
        threads[i] = start_thread(doze, &rounds);
    for (int64_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    reply(count);
}

static DISTINCT void *wait_for_turn(void *turn) {
    reply(gettid());
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
    sem_wait(turn);
    return NULL;
}

/* Answers with a thread's id. After another line it wakes that thread, and keeps their CPU from it
 * for this many milliseconds. The second answer is -1 if it may not. */
static void run_withhold(int64_t msec, int64_t unused) {
    sem_t turn;
    char line[8];
    sem_init(&turn, false, 0);
    pthread_t thread = start_thread(wait_for_turn, &turn);
    read_line(line, sizeof(line));
    int r = sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
    sem_post(&turn);
    spin(msec * MSEC);
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){});
    pthread_join(thread, NULL);
    reply(r);
}

/* Writes this many blocks through to the disk, to a file without a name in its directory. */
static DISTINCT void run_disk(int64_t blocks, int64_t unused) {
    static _Alignas(BLOCK_BYTES) char block[BLOCK_BYTES];
    int fd = open(".", O_TMPFILE | O_WRONLY | O_DIRECT | O_CLOEXEC, 0600);
    for (int64_t i = 0; i < blocks; i++)
        if (pwrite(fd, block, sizeof(block), 0) < 0)
            err(EXIT_FAILURE, "write");
    close(fd);
    reply(blocks);
}

static int bind_loopback(int type, struct sockaddr_in *ret) {
    *ret = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size_bytes = sizeof(*ret);
    int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)ret, size_bytes) < 0 ||
        getsockname(fd, (struct sockaddr *)ret, &size_bytes) < 0)
        err(EXIT_FAILURE, "bind");
    return fd;
}

/* Receives a byte of its own that the kernel holds back for 200 ms, so that no task sends it. */
static DISTINCT void run_cork(int64_t unused, int64_t also_unused) {
    struct sockaddr_in address;
    char byte = 0;
    int fd = bind_loopback(SOCK_STREAM, &address);
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_CORK, &(int){1}, sizeof(int)) < 0 ||
        send(fd, &byte, 1, 0) < 0)
        err(EXIT_FAILURE, "send");
    reply(recv(fd, &byte, 1, 0));
    close(fd);
}

/* Answers with a UDP port on loopback, and again when a packet has come to it. */
static DISTINCT void run_receive(int64_t unused, int64_t also_unused) {
    struct sockaddr_in address;
    int fd = bind_loopback(SOCK_DGRAM, &address);
    reply(ntohs(address.sin_port));
    char byte;
    reply(recv(fd, &byte, 1, 0));
    close(fd);
}

struct search {
    int64_t modulus, remainder;
    pid_t found;
};

static void *sleep_if_wanted(void *argument) {
    struct search *search = argument;
    if (gettid() % search->modulus == search->remainder) {
        search->found = gettid();
        for (int i = 0; i < 5; i++)
            sleep_long(20000);
    }
    return NULL;
}

/* Starts threads until one's id differs from the process's by a multiple of the number. That one
 * sleeps for 100 ms, and its id is the answer. */
static void run_collide(int64_t modulus, int64_t unused) {
    struct search search = {modulus, getpid() % modulus};
    while (!search.found)
        pthread_join(start_thread(sleep_if_wanted, &search), NULL);
    reply(search.found);
}

static const struct command {
    const char *name;
    void (*run)(int64_t first, int64_t second);
} commands[] = {
    {"short", run_short},       {"long", run_long}, {"many", run_many},
    {"withhold", run_withhold}, {"disk", run_disk}, {"receive", run_receive},
    {"collide", run_collide},   {"cork", run_cork},
};

static const struct command *find_command(const char *name) {
    for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    errx(EXIT_FAILURE, "unknown command '%s'", name);
}

int main(void) {
    announce_ready();
    char line[64];
    while (read_line(line, sizeof(line))) {
        char *rest = line;
        const struct command *command = find_command(strsep(&rest, " "));
        int64_t first = rest ? strtoll(rest, &rest, 10) : 0;
        command->run(first, rest ? strtoll(rest, NULL, 10) : 0);
    }
    return EXIT_SUCCESS;
}
