/* Usage: branching MILLISECONDS
 * After a line of input, spends that much CPU time at the ends of call paths that never repeat. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define DEPTH 24

typedef uint64_t step_fn(uint64_t path, int depth);
static step_fn north, south, east, west;
static step_fn *const steps[] = {north, south, east, west};
static volatile uint64_t sink;

/* Each function takes the next two bits of the path to choose its callee. */
#define DEFINE_STEP(name, number)                                                                  \
    __attribute__((noinline)) static uint64_t name(uint64_t path, int depth) {                     \
        if (depth > 0)                                                                             \
            return steps[path & 3](path >> 2, depth - 1) ^ (number);                               \
        for (int i = 0; i < 5000; i++)                                                             \
            sink += (number);                                                                      \
        return sink;                                                                               \
    }
DEFINE_STEP(north, 1)
DEFINE_STEP(south, 2)
DEFINE_STEP(east, 3)
DEFINE_STEP(west, 4)

int main(int argc, char **argv) {
    if (argc != 2)
        return EXIT_FAILURE;
    puts("ready");
    fflush(stdout);
    getchar();
    clock_t end = clock() + strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000);
    for (uint64_t round = 1; clock() < end; round++)
        sink = north(round * 0x9e3779b97f4a7c15 >> 16, DEPTH);
    puts("done");
    return EXIT_SUCCESS;
}
