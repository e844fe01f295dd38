/* What the workloads share: spinning for a known CPU time, and talking to the test that drives
 * them.
 *
 * A workload prints "ready" once it is set up, then answers each line on standard input with one
 * line, and exits when its input ends. It uses nothing of perfd, so that it stays an independent
 * witness. */
#pragma once

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MSEC INT64_C(1000000)

/* Keeps a function under its own name: not inlined, cloned or folded into an identical one. */
#if __has_attribute(noipa)
#define DISTINCT __attribute__((noipa))
#else
#define DISTINCT __attribute__((noinline))
#endif

static inline int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * MSEC + now.tv_nsec;
}

static inline int64_t thread_cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 * MSEC + now.tv_nsec;
}

/* Burns `cpu_ns` in the calling function, and returns how much it really took. Reading the clock is
 * a system call, so it is done rarely enough to take about 1% of the time. */
static inline __attribute__((always_inline)) int64_t spin(int64_t cpu_ns) {
    int64_t start_ns = thread_cpu_ns(), spent_ns;
    do {
        for (int i = 0; i < 200000; i++)
            __asm__ volatile("");
        spent_ns = thread_cpu_ns() - start_ns;
    } while (spent_ns < cpu_ns);
    return spent_ns;
}

#define DEFINE_SPINNER(name)                                                                       \
    static DISTINCT int64_t name(int64_t cpu_ns) {                                                 \
        return spin(cpu_ns);                                                                       \
    }

static inline void announce_ready(void) {
    dprintf(STDOUT_FILENO, "ready\n");
}

static inline void reply(int64_t value) {
    dprintf(STDOUT_FILENO, "%" PRId64 "\n", value);
}

/* False at the end of input. A test waits for each answer, so stdio never holds a second line that
 * a fork would double or an exec would lose. */
static inline bool read_line(char *line, int size) {
    if (!fgets(line, size, stdin))
        return false;
    line[strcspn(line, "\n")] = '\0';
    return true;
}

static inline pid_t fork_or_die(void) {
    pid_t pid = fork();
    if (pid < 0)
        err(EXIT_FAILURE, "fork");
    return pid;
}

/* The stack is small enough for thousands of threads. */
static inline pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, run, argument);
    if (error != 0)
        errx(EXIT_FAILURE, "pthread_create: %s", strerror(error));
    pthread_attr_destroy(&attributes);
    return thread;
}

/* Zeroed memory that stays shared across fork. */
static inline void *map_shared(size_t size_bytes) {
    void *memory =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return memory;
}
