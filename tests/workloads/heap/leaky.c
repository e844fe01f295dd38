/* Allocates in known ways. Each command answers with the bytes that it has left allocated.
 *
 *   rounds N   in each, 100 blocks of 64 KiB come and go and one is kept: 100 MB/s and 1 MB/s
 *   small N    keeps N blocks of 1000 bytes, among four times as many that it frees
 *   forms      keeps 1 MiB by each function of the allocator, and frees as much by each
 *   threads    keeps 1 MiB in one thread, and frees in another as much as a third allocated
 *   drop       frees what "rounds" has kept
 *   hurry MS   does nothing but allocate and free, and answers with the nanoseconds for a pair
 *   pace N MS  the same, with N steps of other work for each pair
 *   clear MS   spends that time inside calloc
 *   probed     answers 1 if malloc begins with a breakpoint
 *   fork       a child takes over, and answers with its pid
 *   retire     another thread takes over, and the first one exits
 *   exec       starts again
 *   load FILE  loads an allocator, and from then on "rounds" uses its mallocx and dallocx */
#include <dlfcn.h>
#include <malloc.h>
#include <sys/wait.h>

#include "../workload.h"

#define BLOCK_BYTES 65536
#define CHURNED_BLOCKS 100
#define PAUSES 10
#define ROUND_USEC 64000
#define FORM_BYTES ((size_t)1 << 20)
#define SMALL_BYTES 1000

/* jemalloc's own. */
__attribute__((weak)) void *mallocx(size_t size, int flags);
__attribute__((weak)) void *rallocx(void *block, size_t size, int flags);
__attribute__((weak)) size_t xallocx(void *block, size_t size, size_t extra, int flags);
__attribute__((weak)) void dallocx(void *block, int flags);
__attribute__((weak)) void sdallocx(void *block, size_t size, int flags);

static void *(*loaded_allocate)(size_t size, int flags);
static void (*loaded_free)(void *block, int flags);
static void *kept; /* each block begins with the address of the one before */

/* So that no allocation is optimized away. */
static void *use(void *block) {
    if (!block)
        errx(1, "out of memory");
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

static void free_block(void *block) {
    if (loaded_free)
        loaded_free(block, 0);
    else
        free(block);
}

DISTINCT static void harmless(void) {
    void *block = use(loaded_allocate ? loaded_allocate(BLOCK_BYTES, 0) : malloc(BLOCK_BYTES));
    free_block(use(memset(block, 1, BLOCK_BYTES)));
}

DISTINCT static void leak(void) {
    void **block = use(loaded_allocate ? loaded_allocate(BLOCK_BYTES, 0) : malloc(BLOCK_BYTES));
    memset(block, 1, BLOCK_BYTES);
    *block = kept;
    kept = block;
}

DISTINCT static long serve_rounds(long count) {
    for (long round = 0; round < count; round++) {
        for (int i = 1; i <= CHURNED_BLOCKS; i++) {
            harmless();
            if (i % (CHURNED_BLOCKS / PAUSES) == 0)
                usleep(ROUND_USEC / PAUSES);
        }
        leak();
    }
    return count * BLOCK_BYTES;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): leaking is the point
DISTINCT static long keep_small(long count) {
    for (long i = 0; i < 5 * count; i++) {
        void *block = use(malloc(SMALL_BYTES));
        if (i % 5)
            free(block);
    }
    return count * SMALL_BYTES;
}

static void *aligned_by_posix(void) {
    void *block = NULL;
    return posix_memalign(&block, 4096, FORM_BYTES) == 0 ? block : NULL;
}

static void *resized(void) {
    void *block = use(mallocx(2 * FORM_BYTES, 0));
    return xallocx(block, FORM_BYTES, 0, 0) == FORM_BYTES ? block : NULL;
}

#define FORM(name, allocation, release)                                                            \
    DISTINCT static long by_##name(void) {                                                         \
        void *block = use(allocation);                                                             \
        use(allocation);                                                                           \
        release;                                                                                   \
        return FORM_BYTES;                                                                         \
    }

static void *volatile no_block;

FORM(malloc, malloc(FORM_BYTES), free(block))
FORM(calloc, calloc(FORM_BYTES / 16, 16), free(block))
FORM(realloc_of_nothing, realloc(no_block, FORM_BYTES), free(block))
FORM(realloc, realloc(use(malloc(FORM_BYTES / 4)), FORM_BYTES), free(block))
FORM(aligned_alloc, aligned_alloc(4096, FORM_BYTES), free(block))
FORM(memalign, memalign(16, FORM_BYTES), free(block))
FORM(posix_memalign, aligned_by_posix(), free(block))
FORM(valloc, valloc(FORM_BYTES), free(block))
FORM(mallocx, mallocx(FORM_BYTES, 0), dallocx(block, 0))
FORM(rallocx, rallocx(use(mallocx(FORM_BYTES / 4, 0)), FORM_BYTES, 0),
     sdallocx(block, FORM_BYTES, 0))
FORM(xallocx, resized(), free(block))

static long use_forms(void) {
    if (malloc((size_t)1 << 60))
        errx(1, "an allocation that must fail did not");
    long bytes = by_malloc() + by_calloc() + by_realloc_of_nothing() + by_realloc() +
                 by_aligned_alloc() + by_memalign() + by_posix_memalign() + by_valloc();
    return bytes + (mallocx ? by_mallocx() + by_rallocx() + by_xallocx() : 0);
}
// NOLINTEND(clang-analyzer-unix.Malloc)

DISTINCT static void *in_thread(void *block) {
    free(block);
    return block ? NULL : use(malloc(FORM_BYTES));
}

static void *run_thread(void *block) {
    pthread_join(start_thread(in_thread, block), &block);
    return block;
}

DISTINCT static long hurry(long steps, long milliseconds) {
    int64_t start_ns = thread_cpu_ns(), pairs = 0;
    for (; thread_cpu_ns() < start_ns + milliseconds * MSEC; pairs += 100) {
        for (int i = 0; i < 100; i++) {
            free(use(malloc(SMALL_BYTES)));
            for (long step = 0, sum = 1; step < steps; step++) {
                sum = sum * sum % 1000003;
                __asm__ volatile("" : "+r"(sum));
            }
        }
    }
    return (thread_cpu_ns() - start_ns) / (pairs ?: 1);
}

DISTINCT static long clear(long milliseconds) {
    for (int64_t end_ns = thread_cpu_ns() + milliseconds * MSEC; thread_cpu_ns() < end_ns;)
        free(use(calloc(4, FORM_BYTES)));
    return 0;
}

static long is_probed(void) {
    const uint32_t *code = dlsym(RTLD_DEFAULT, "malloc");
    return code && ((*code & 0xff) == 0xcc || *code == 0xd42000a0);
}

static void *serve(void *program);

static long obey(char *line, char *program) {
    const char *command = strsep(&line, " ");
    long number = line ? strtol(line, &line, 10) : 0;
    if (strcmp(command, "rounds") == 0)
        return serve_rounds(number);
    if (strcmp(command, "small") == 0)
        return keep_small(number);
    if (strcmp(command, "forms") == 0)
        return use_forms();
    if (strcmp(command, "hurry") == 0)
        return hurry(0, number);
    if (strcmp(command, "pace") == 0 && line)
        return hurry(number, strtol(line, NULL, 10));
    if (strcmp(command, "clear") == 0)
        return clear(number);
    if (strcmp(command, "probed") == 0)
        return is_probed();
    if (strcmp(command, "threads") == 0) {
        run_thread(run_thread(NULL));
        return run_thread(NULL) ? FORM_BYTES : 0;
    }
    if (strcmp(command, "drop") == 0) {
        for (void *block; (block = kept); free_block(block))
            kept = *(void **)block;
        return 0;
    }
    if (strcmp(command, "fork") == 0) {
        if (fork_or_die() == 0)
            return getpid();
        wait(NULL);
        exit(0);
    }
    if (strcmp(command, "retire") == 0) {
        start_thread(serve, program);
        pthread_exit(NULL);
    }
    if (strcmp(command, "exec") == 0)
        execl(program, program, NULL);
    void *library = strcmp(command, "load") == 0 ? dlopen(line, RTLD_NOW) : NULL;
    if (!library)
        errx(1, "cannot %s", command);
    loaded_allocate = (void *(*)(size_t, int))dlsym(library, "mallocx");
    loaded_free = (void (*)(void *, int))dlsym(library, "dallocx");
    return 0;
}

static void *serve(void *program) {
    announce_ready();
    for (char line[4096]; read_line(line, sizeof(line));)
        reply(obey(line, program));
    exit(0);
}

int main(int argc, char **argv) {
    static char input[BUFSIZ];
    setvbuf(stdin, input, _IOLBF, sizeof(input));
    serve(argv[0]);
}
