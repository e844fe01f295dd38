/* The daemon's pipeline, from its rings to its files, under the records of a large host.
 * docs/performance.md has the method. Its arguments are the commands that give the samples. */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../unit/synthetic.h"
#include "base/file.h"
#include "capture/capture.h"
#include "host_replay.h"
#include "images/inspector.h"
#include "protocol/answer.h"

#define CORPUS_SAMPLES 24000
#define DEFAULT_HZ 99
#define STACK_BYTES 49152

/* Two steps are not timed: one at this rate, in which the tables of the programs' files are made,
 * and one at the default rate, in which each thread has its first sample. Their losses count. */
#define FIRST_HZ 1
#define FIRST_SECONDS 2

/* The first is long enough to close a slice, when memory is at its peak. */
#define DEFAULT_SECONDS 62
#define TRIAL_SECONDS 6

struct trial {
    uint32_t frequency_hz;
    int cores, seconds;
};

struct host {
    struct state_dir state;
    struct writer *writer;
    struct pubsub pubsub;
    struct capture *capture;
    struct replay *replay;
    struct target target;
    struct recording_event recorded;
    unsigned slot;
};

static struct sampling sampling_at(uint32_t frequency_hz) {
    return (struct sampling){frequency_hz, STACKS_DWARF, STACK_BYTES};
}

/* Keeps the calling thread, and those that it starts, on `count` of the CPUs that it may use. */
static void use_cpus(const cpu_set_t *allowed, int first, int count) {
    cpu_set_t chosen = {};
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, allowed) && seen++ >= first && seen <= first + count)
            CPU_SET(cpu, &chosen);
    }
    if (sched_setaffinity(0, sizeof(chosen), &chosen) < 0)
        err(1, "this needs two CPUs");
}

static void start(struct host *host, const char *directory, uint32_t frequency_hz) {
    struct error failure;
    int r = state_dir_open(&host->state, directory, &failure);
    if (r >= 0)
        r = writer_new(&host->state, &host->writer, &failure);
    if (r >= 0)
        r = capture_new(&(struct capture_options){.writer = host->writer,
                                                  .io_pool = io_pool_new(),
                                                  .pubsub = &host->pubsub,
                                                  /* These processes have no memory to read. */
                                                  .without_runtimes = true,
                                                  .sources = replay_sources(host->replay),
                                                  .cpus = HOST_CPUS},
                        &host->capture, &failure);
    if (r < 0)
        errx(1, "%s", failure.message);
    vec_push(&host->target.pids, getpid());
    host->recorded = (struct recording_event){"cpu-clock", "ns"};
    struct capture_request request = {
        .target = &host->target,
        .roots = host->target.pids,
        .sampling = sampling_at(frequency_hz),
        .events = &(struct event){.is_clock = true},
        .recorded = &host->recorded,
        .event_count = 1,
        .plan = &(struct count_plan){},
        .recording = recording_new(&(struct recording_options){
            .output = slice_output_new(&(struct slice_output_options){
                host->writer, "host", .max_bytes = WRITER_BUFFER_BYTES}),
            .max_size_bytes = GIB,
            .boot_id = host->state.boot_id,
            .gap_cause = "",
            .events = &host->recorded,
            .event_count = 1}),
    };
    AUTO(warnings_free) struct warnings warnings = {};
    if (capture_start(host->capture, &request, &host->slot, &warnings, &failure) < 0)
        errx(1, "%s", failure.message);
}

static double status_mb(const char *field) {
    AUTO(buffer_free) struct buffer text = {};
    if (file_read(AT_FDCWD, "/proc/self/status", MIB, &text) < 0)
        err(1, "cannot read /proc/self/status");
    buffer_put_u8(&text, 0);
    return strtod(strstr((const char *)text.data, field) + strlen(field), NULL) * KIB / 1e6;
}

/* Of all threads but the calling one, which plays the kernel. */
static int64_t daemon_cpu_ns(void) {
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static json_object *read_back(const struct host *host) {
    struct tree *tree = tree_from_directory(state_dir_session(&host->state, "host"));
    AUTO(source_freep) struct source *source = synthetic_source(tree);
    AUTO_JSON json_object *parameters = json_object_new_object();
    json_object *report;
    struct error failure;
    if (answer(source, "Report", parameters, NULL, &report, &failure) < 0)
        errx(1, "%s", failure.message);
    return report;
}

/* True if everything was stored, and at its full depth. */
static bool measure(const struct corpus *corpus, const char *directory, struct trial trial) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    use_cpus(&allowed, 0, trial.cores);
    struct host host = {.replay = replay_new(corpus)};
    start(&host, directory, trial.frequency_hz);
    use_cpus(&allowed, trial.cores == 1, trial.cores);
    replay_fill_rings(host.replay);
    double rings_mb = status_mb("VmRSS:");

    size_t waiting;
    for (size_t i = 0; i < HOST_PROCESSES; i += 100) {
        replay_add_processes(host.replay, 100);
        capture_sync(host.capture, host.slot, &waiting);
    }
    uint64_t samples = replay_run(host.replay, FIRST_HZ, FIRST_SECONDS * NS_PER_SEC);
    capture_sync(host.capture, host.slot, &waiting);
    samples += replay_run(host.replay, DEFAULT_HZ, FIRST_SECONDS * NS_PER_SEC);
    int64_t start_ns = daemon_cpu_ns();
    samples += replay_run(host.replay, trial.frequency_hz, trial.seconds * NS_PER_SEC);
    capture_sync(host.capture, host.slot, &waiting);
    writer_flush(host.writer, WRITER_QUERY_STALL_NS);
    double cpu_ns = (double)(daemon_cpu_ns() - start_ns) / trial.seconds;
    double peak_mb = status_mb("VmHWM:") - rings_mb;

    AUTO_JSON json_object *report = read_back(&host);
    json_object *quality = json_get(report, "quality");
    uint64_t stored = (uint64_t)json_get_int(quality, "samples", 0);
    if (stored > samples || (stored < samples && !json_length(json_get(quality, "gaps"))))
        errx(1, "%" PRIu64 " of %" PRIu64 " samples were stored, with no gap", stored, samples);
    bool is_whole = stored == samples && !json_length(json_get(quality, "losses"));
    printf("%6" PRIu32 " %5d %7d %9" PRIu64 " %8" PRIu64 " %8.1f%% %7.1f%% %6.3f %7.2f %6.0f%s\n",
           trial.frequency_hz, trial.cores, trial.seconds, samples, samples - stored,
           100.0 * (double)json_get_int(quality, "truncated_stacks", 0) / (double)stored,
           100.0 * (double)json_get_int(quality, "unnamed_samples", 0) / (double)stored,
           cpu_ns / NS_PER_SEC, cpu_ns / replay_copy_ns(host.replay) / trial.frequency_hz, peak_mb,
           is_whole ? "" : "  not carried");
    return is_whole;
}

/* Each has a process and a directory of its own, so that none gains from the one before. */
static bool carries(const struct corpus *corpus, struct trial trial) {
    char directory[] = "/var/tmp/perfd-bench-XXXXXX";
    fflush(stdout);
    pid_t pid = mkdtemp(directory) ? fork() : -1;
    if (pid == 0) {
        bool is_whole = measure(corpus, directory, trial);
        fflush(stdout);
        _exit(is_whole ? 0 : 2);
    }
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        err(1, "cannot start a trial");
    file_remove_tree(AT_FDCWD, directory);
    if (!WIFEXITED(status) || WEXITSTATUS(status) == 1)
        errx(1, "a trial failed");
    return status == 0;
}

int main(int argc, char **argv) {
    static const uint32_t rates[] = {249, 499, 749, 999, 1249, 1499, 1999, 2499, 2999, 3999};
    if (argc > 1 && streq(argv[1], INSPECTOR_FLAG))
        return inspector_main(argc, argv);
    if (argc < 2)
        errx(2, "usage: bench_host COMMAND...");
    struct corpus corpus = {};
    struct sampling sampling = sampling_at(DEFAULT_HZ);
    struct stream_spec spec =
        stream_sampling_spec(&sampling, &(struct event){.is_clock = true}, false);
    for (int i = 1; i < argc; i++)
        corpus_record(&corpus, spec.attr, argv[i], CORPUS_SAMPLES / (size_t)(argc - 1));
    printf("%d CPUs, %d threads, %d processes, %d forks a second; %zu samples of %zu threads\n",
           HOST_CPUS, HOST_THREADS, HOST_PROCESSES, HOST_FORKS_PER_SEC, corpus.samples.len,
           corpus.threads.len);
    puts("    Hz cores seconds   samples     lost truncated  unnamed    CPU of copy     MB");

    bool is_whole = carries(&corpus, (struct trial){DEFAULT_HZ, 2, DEFAULT_SECONDS});
    uint32_t highest_hz[3] = {is_whole ? DEFAULT_HZ : 0};
    for (size_t cores = 1, i = 0; cores <= 2; cores++) {
        highest_hz[cores] = highest_hz[cores - 1];
        while (i < ARRAY_LEN(rates) &&
               carries(&corpus, (struct trial){rates[i], (int)cores, TRIAL_SECONDS}))
            highest_hz[cores] = rates[i++];
    }
    printf("One core carries %" PRIu32 " Hz, and two carry %" PRIu32 " Hz.\n", highest_hz[1],
           highest_hz[2]);
    return !is_whole;
}
