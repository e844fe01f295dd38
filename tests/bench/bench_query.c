/* Whole queries over a synthetic session, from the directory listing to the reply, with the files
 * in the page cache. Each time is the best of several runs, and each reply's count is checked. */
#include <err.h>
#include <stdio.h>

#include "../unit/synthetic.h"
#include "base/file.h"
#include "protocol/answer.h"

#define DAY_MINUTES 1440
#define RUNS 5

static const struct synthetic_plan plan = {
    .seed = 1,
    .cpus = 16,
    .threads = 200,
    .functions = 2000,
    .stacks = 4000,
    .depth = 30,
    .frequency_hz = 99,
    .slice_usec = MINUTE_USEC,
};

static int64_t minute_usec(int minute) {
    return SYNTHETIC_START_USEC + minute * MINUTE_USEC;
}

static double seconds_of(const struct synthetic *store, const char *method, const char *text,
                         clockid_t clock, uint64_t samples) {
    AUTO_JSON json_object *parameters = json_tokener_parse(text);
    int64_t best_ns = INT64_MAX;
    for (int run = 0; run < RUNS; run++) {
        int64_t start_ns = clock_ns(clock);
        AUTO(source_freep) struct source *source = synthetic_source(synthetic_tree(store));
        AUTO_JSON json_object *reply = NULL;
        struct error failure;
        if (answer(source, method, parameters, NULL, &reply, &failure) < 0)
            errx(1, "%s", failure.message);
        int64_t spent_ns = clock_ns(clock) - start_ns;
        best_ns = MIN(best_ns, spent_ns);
        if ((uint64_t)json_get_int(json_get(reply, "quality"), "samples", 0) != samples)
            errx(1, "%s %s did not count %" PRIu64 " samples", method, text, samples);
    }
    return (double)best_ns / NS_PER_SEC;
}

static void measure_rates(unsigned cpus, int minutes) {
    static const struct {
        const char *name, *method, *parameters;
    } queries[] = {
        {"report", "Report", "{\"jobs\":1,\"limit\":20}"},
        {"report --children", "Report", "{\"jobs\":1,\"limit\":20,\"children\":true}"},
        {"export folded", "Export", "{\"jobs\":1,\"format\":\"folded\"}"},
        {"snapshot", "Snapshot", "{\"jobs\":1}"},
        {"timeline --limit 0", "Timeline", "{\"jobs\":1,\"peaks\":0}"},
        {"timeline", "Timeline", "{\"jobs\":1}"},
    };
    AUTO(synthetic_free) struct synthetic store;
    struct synthetic_plan sized = plan;
    sized.cpus = cpus;
    synthetic_init(&store, P_tmpdir, &sized);
    for (int minute = 0; minute < minutes; minute++)
        synthetic_slice(&store, minute_usec(minute), "", SLICE_CLOSE);
    printf("%" PRIu64 " samples: %d minutes of %u CPUs at %u Hz, %u threads, %u stacks %u deep\n",
           store.samples, minutes, cpus, plan.frequency_hz, plan.threads, plan.stacks, plan.depth);
    printf("%-20s %5.1f bytes a sample\n", "on disk",
           (double)store.written_bytes / (double)store.samples);
    for (size_t i = 0; i < ARRAY_LEN(queries); i++) {
        double seconds = seconds_of(&store, queries[i].method, queries[i].parameters,
                                    CLOCK_PROCESS_CPUTIME_ID, store.samples);
        printf("%-20s %5.1f million samples a CPU second, one worker\n", queries[i].name,
               (double)store.samples / seconds / 1e6);
    }
}

/* A slice of full size that costs only a link to make. A query that opened it would pay in full. */
static void link_slice(struct synthetic *store, struct slice_name original, int64_t start_usec) {
    char from[SLICE_PATH_BYTES], to[SLICE_PATH_BYTES];
    slice_file_path(original, from);
    slice_file_path((struct slice_name){store->sequence++, start_usec}, to);
    if (linkat(store->fd, from, store->fd, to, 0) < 0)
        err(1, "cannot link %s", to);
}

static void measure_window(void) {
    const int noon = DAY_MINUTES / 2;
    AUTO_FREE char *parameters =
        xasprintf("{\"limit\":20,\"since_usec\":%" PRId64 ",\"until_usec\":%" PRId64 "}",
                  minute_usec(noon), minute_usec(noon + 1));
    AUTO(synthetic_free) struct synthetic store;
    synthetic_init(&store, P_tmpdir, &plan);
    store.sequence = noon;
    struct slice_name original = synthetic_slice(&store, minute_usec(noon), "", SLICE_CLOSE);
    uint64_t samples = store.samples;
    double alone = seconds_of(&store, "Report", parameters, CLOCK_MONOTONIC, samples);

    for (int minute = 0; minute < DAY_MINUTES - 1; minute++) {
        store.sequence = (uint64_t)minute;
        if (minute != noon)
            link_slice(&store, original, minute_usec(minute));
    }
    synthetic_slice(&store, minute_usec(DAY_MINUTES - 1), "", SLICE_CLOSE);
    double in_day = seconds_of(&store, "Report", parameters, CLOCK_MONOTONIC, samples);
    printf("%-20s %5.1f ms, against %.1f ms alone: %.2f times\n", "a minute of a day", in_day * 1e3,
           alone * 1e3, in_day / alone);
}

int main(void) {
    measure_rates(plan.cpus, 30);
    measure_rates(256, 2);
    measure_window();
    return 0;
}
