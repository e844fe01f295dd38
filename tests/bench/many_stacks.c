/* Usage: many_stacks DIRECTORY [STACKS [CPUS]]
 * Leaves a synthetic session below DIRECTORY, and prints its path. Its samples are drawn from that
 * many stacks, or else from enough to have over 100,000 distinct ones.
 */
#include <stdio.h>

#include "../unit/synthetic.h"

#define MINUTES 10

int main(int argc, char **argv) {
    static struct synthetic_plan plan = {
        .seed = 1,
        .cpus = 8,
        .threads = 1,
        .functions = 10000,
        .stacks = 150000,
        .depth = 30,
        .frequency_hz = 99,
        .slice_usec = MINUTE_USEC,
    };
    if (argc < 2)
        return EXIT_FAILURE;
    if (argc > 2)
        plan.stacks = (unsigned)strtoul(argv[2], NULL, 10);
    if (argc > 3)
        plan.cpus = (unsigned)strtoul(argv[3], NULL, 10);
    static struct synthetic store;
    synthetic_init(&store, argv[1], &plan);
    for (int minute = 0; minute < MINUTES; minute++)
        synthetic_slice(&store, SYNTHETIC_START_USEC + minute * MINUTE_USEC, "", SLICE_CLOSE);
    puts(store.path);
    return EXIT_SUCCESS;
}
