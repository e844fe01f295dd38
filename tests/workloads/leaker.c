/* Takes memory in the way that each line of its input names, and answers when it has. An amount is
 * in MiB.
 *
 *     serve SECONDS LEAK CHURN    leaks and frees so much a second, in blocks of 64 KiB
 *     fault MIB TIMES             maps, touches and unmaps; answers with the CPU ns of a fault
 *     leak, huge, grow, read, zero, file, drop MIB        as their functions say
 *     fork                        a child lives while all that was leaked is written to again */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, used))
#define MIB ((size_t)1 << 20)
#define BLOCK_BYTES ((size_t)64 << 10)
#define PAGE_BYTES 4096

static char *leaked;
static size_t leaked_bytes;
static void *volatile kept;

static double seconds_of(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static char *map(size_t size_bytes, int advice) {
    char *start =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        exit(1);
    madvise(start, size_bytes, advice);
    return start;
}

static inline __attribute__((always_inline)) void touch(volatile char *start, size_t size_bytes) {
    for (size_t at = 0; at < size_bytes; at += PAGE_BYTES)
        start[at] = 1;
}

APART static void leak_block(void) {
    kept = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
}

APART static void churn_block(void) {
    char *block = map(BLOCK_BYTES, MADV_NORMAL);
    touch(block, BLOCK_BYTES);
    munmap(block, BLOCK_BYTES);
}

static void serve(double seconds, double leak_mib, double churn_mib) {
    double start = seconds_of(CLOCK_MONOTONIC), blocks_per_mib = (double)MIB / BLOCK_BYTES;
    for (long step = 1, leaks = 0, churns = 0; (double)step <= seconds * 100; step++) {
        for (; (double)leaks < (double)step / 100 * leak_mib * blocks_per_mib; leaks++)
            leak_block();
        for (; (double)churns < (double)step / 100 * churn_mib * blocks_per_mib; churns++)
            churn_block();
        double left_sec = start + (double)step / 100 - seconds_of(CLOCK_MONOTONIC);
        if (left_sec > 0)
            usleep((useconds_t)(left_sec * 1e6));
    }
}

APART static double fault_pages(size_t size_bytes, double times) {
    double start = seconds_of(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < times; i++) {
        char *pages = map(size_bytes, MADV_NOHUGEPAGE);
        touch(pages, size_bytes);
        munmap(pages, size_bytes);
    }
    return (seconds_of(CLOCK_THREAD_CPUTIME_ID) - start) * 1e9 / times /
           ((double)size_bytes / PAGE_BYTES);
}

APART static void leak_pages(size_t size_bytes) {
    leaked = map(leaked_bytes = size_bytes, MADV_NOHUGEPAGE);
    touch(leaked, size_bytes);
}

APART static void take_huge_pages(size_t size_bytes) {
    touch(map(size_bytes, MADV_HUGEPAGE), size_bytes);
}

/* A page just above it makes each step move it. */
APART static void grow_by_mremap(size_t size_bytes) {
    size_t step_bytes = size_bytes / 4 + PAGE_BYTES;
    char *start = map(step_bytes, MADV_NOHUGEPAGE);
    for (size_t used = step_bytes;; used += step_bytes) {
        touch(start + used - step_bytes, step_bytes);
        if (used >= size_bytes)
            return;
        kept = mmap(start + used, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        start = mremap(start, used, used + step_bytes, MREMAP_MAYMOVE);
    }
}

APART static void fill_by_read(size_t size_bytes) {
    int fd = open("/dev/urandom", O_RDONLY);
    char *start = map(size_bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size_bytes; at += BLOCK_BYTES)
        if (read(fd, start + at, BLOCK_BYTES) < 0)
            exit(1);
    close(fd);
}

APART static void read_zero_pages(size_t size_bytes) {
    const volatile char *start = map(size_bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size_bytes; at += PAGE_BYTES)
        (void)start[at];
}

APART static void touch_file(size_t size_bytes) {
    int fd = memfd_create("leaker", 0);
    if (ftruncate(fd, (off_t)size_bytes) < 0)
        exit(1);
    touch(mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), size_bytes);
}

APART static void drop_pages(size_t size_bytes) {
    madvise(leaked, size_bytes, MADV_DONTNEED);
    leaked += size_bytes;
    leaked_bytes -= size_bytes;
}

APART static void write_after_fork(void) {
    int ends[2];
    if (pipe(ends) < 0)
        exit(1);
    if (fork() == 0) {
        close(ends[1]);
        _exit((int)read(ends[0], ends, 1));
    }
    touch(leaked, leaked_bytes);
    close(ends[0]);
    close(ends[1]);
    wait(NULL);
}

int main(void) {
    static const struct {
        const char *word;
        void (*take)(size_t size_bytes);
    } ways[] = {{"leak", leak_pages},   {"huge", take_huge_pages}, {"grow", grow_by_mremap},
                {"read", fill_by_read}, {"zero", read_zero_pages}, {"file", touch_file},
                {"drop", drop_pages}};
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[128]; fgets(line, sizeof(line), stdin);) {
        char *at = line + strcspn(line, " \n");
        *at++ = '\0';
        double first = strtod(at, &at), second = strtod(at, &at), third = strtod(at, &at);
        double answer = 0;
        for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
            if (strcmp(line, ways[i].word) == 0)
                ways[i].take((size_t)first * MIB);
        if (strcmp(line, "serve") == 0)
            serve(first, second, third);
        if (strcmp(line, "fault") == 0)
            answer = fault_pages((size_t)first * MIB, second);
        if (strcmp(line, "fork") == 0)
            write_after_fork();
        printf("%.0f\n", answer);
    }
    return 0;
}
