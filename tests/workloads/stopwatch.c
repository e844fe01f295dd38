/* Measures how much of its time a running thread loses to interruptions, by watching the clock for
 * jumps. That resolves a hundredth of a percent, which timing a whole job on a shared machine does
 * not. Each line of input is a number of rounds, and the answer is the median round's loss in parts
 * per million. A second number is the longest jump that counts, in microseconds: a longer one is
 * taken for another task's turn, and left out of the round. */
#include "workload.h"

#define ROUND_NS (101 * MSEC)
#define MAX_ROUNDS 100
#define LEAST_JUMP_NS 500

/* About as deep as a server's stack. */
#define FRAMES 30
#define FRAME_BYTES 256

static DISTINCT int64_t lost_in_a_round(int depth, int64_t longest_ns) {
    volatile char locals[FRAME_BYTES] = {};
    if (depth > 0)
        return lost_in_a_round(depth - 1, longest_ns) + locals[0];
    int64_t start_ns = now_ns(), last_ns = start_ns, lost_ns = 0;
    while (last_ns - start_ns < ROUND_NS) {
        int64_t step_ns = now_ns() - last_ns;
        if (step_ns > longest_ns)
            start_ns += step_ns;
        else if (step_ns > LEAST_JUMP_NS)
            lost_ns += step_ns;
        last_ns += step_ns;
    }
    return lost_ns * 1000000 / (last_ns - start_ns);
}

static int compare(const void *a, const void *b) {
    return (int)(*(const int64_t *)a - *(const int64_t *)b);
}

int main(void) {
    announce_ready();
    char line[32];
    while (read_line(line, sizeof(line))) {
        int64_t losses[MAX_ROUNDS];
        char *rest;
        size_t rounds = strtoul(line, &rest, 10);
        int64_t longest_ns = strtoll(rest, NULL, 10) * 1000 ?: INT64_MAX;
        if (rounds < 1 || rounds > MAX_ROUNDS)
            errx(EXIT_FAILURE, "give 1 to %d rounds", MAX_ROUNDS);
        for (size_t i = 0; i < rounds; i++)
            losses[i] = lost_in_a_round(FRAMES, longest_ns);
        qsort(losses, rounds, sizeof(*losses), compare);
        reply(losses[rounds / 2]);
    }
    return EXIT_SUCCESS;
}
