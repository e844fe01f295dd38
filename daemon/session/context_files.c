#include "session/context_files.h"

#include <fcntl.h>

#include "base/clock.h"

/* Each is a little short, since the calls do not come exactly a second apart. */
#define QUIET_PERIOD_NS (3500 * NS_PER_MSEC)
#define REOPEN_PERIOD_NS (30 * NS_PER_SEC)
#define MEMORY_PERIOD_USEC (58 * USEC_PER_SEC)

/* Less than these is not worth storing. */
#define LEAST_THROTTLED_NS NS_PER_MSEC
#define LEAST_SHARE_PERCENT 2
#define LEAST_MEMORY_PERCENT 5

/* The slower counters cost most, so it takes this much for them to be read every second. */
#define LIVELY_SHARE_PERCENT 10

#define TEXT_BYTES (16 * KIB)

/* A counter is the first number after `key`, and after `skipped` others. */
static const struct counter_source {
    const char *of_cgroup, *of_host, *key;
    unsigned skipped;
} sources[CONTEXT_COUNTERS] = {
    [COUNTER_THROTTLED] = {"cpu.stat", NULL, "\nthrottled_usec "},
    [COUNTER_CPU_PRESSURE] = {"cpu.pressure", "pressure/cpu", "total="},
    [COUNTER_IO_PRESSURE] = {"io.pressure", "pressure/io", "total="},
    [COUNTER_MEMORY_PRESSURE] = {"memory.pressure", "pressure/memory", "total="},
    [COUNTER_STEAL] = {NULL, "stat", "cpu ", 7},
    [COUNTER_OOM_KILLS] = {"memory.events", "vmstat", "\noom_kill "},
    [COUNTER_MEMORY] = {"memory.current", NULL, ""},
    [COUNTER_MEMORY_LIMIT] = {"memory.max", NULL, ""},
};

void context_files_init(struct context_files *files, const char *directory, const char *cgroup) {
    *files = (struct context_files){xstrdup(directory), xstrdup(cgroup)};
    for (size_t i = 0; i < CONTEXT_COUNTERS; i++)
        files->values[i] = files->fds[i] = -1;
}

static void close_all(struct context_files *files) {
    for (size_t i = 0; i < CONTEXT_COUNTERS; i++) {
        closep(&files->fds[i]);
        files->values[i] = files->fds[i] = -1;
    }
    files->opened_ns = 0;
    files->has_cpu_limit = false;
}

void context_files_free(struct context_files *files) {
    close_all(files);
    free(files->directory);
    free(files->cgroup);
    free(files->v1_cpu_stat);
}

/* A controller can be turned on at any time. The real root, which has no type, repeats the host. */
static void open_missing(struct context_files *files, int64_t now_ns) {
    AUTO_CLOSE int dir_fd = open(files->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return;
    files->opened_ns = now_ns;
    if (streq(files->cgroup, "/") && faccessat(dir_fd, "cgroup.type", F_OK, 0) < 0)
        return;
    if (files->v1_cpu_stat && files->values[COUNTER_THROTTLED] < 0) {
        closep(&files->fds[COUNTER_THROTTLED]);
        files->fds[COUNTER_THROTTLED] = open(files->v1_cpu_stat, O_RDONLY | O_CLOEXEC);
    }
    for (size_t i = 0; i < CONTEXT_COUNTERS; i++) {
        const char *name = files->cgroup[0] ? sources[i].of_cgroup : sources[i].of_host;
        if (name && files->fds[i] < 0)
            files->fds[i] = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    }
}

/* -1 unless the text has all of the number. "max", which is no limit, has none. */
static int64_t find_number(const char *text, const char *key, unsigned skipped) {
    char *at = strstr(text, key), *end = at ? at + strlen(key) : NULL;
    int64_t number = -1;
    for (unsigned i = 0; at && i <= skipped; i++) {
        number = strtoll(at = end, &end, 10);
        if (end == at || !*end)
            return -1;
    }
    return number;
}

/* Only vmstat takes more than one read. */
static int64_t read_number(struct context_files *files, enum context_counter counter) {
    const struct counter_source *source = &sources[counter];
    bool is_long = counter == COUNTER_OOM_KILLS && !files->cgroup[0];
    char text[TEXT_BYTES];
    int64_t number = -1;
    for (size_t length = 0; number < 0 && (!length || is_long);) {
        ssize_t got = pread(files->fds[counter], text + length,
                            (is_long ? sizeof(text) : KIB) - 1 - length, (off_t)length);
        if (got < 0 && errno == ENODEV)
            close_all(files); /* the cgroup has gone, and another may take its path */
        if (got <= 0)
            return -1;
        text[length += (size_t)got] = '\0';
        number = find_number(text, source->key, source->skipped);
    }
    if (counter != COUNTER_THROTTLED)
        return number;
    files->has_cpu_limit = find_number(text, "nr_periods ", 0) > 0;
    int64_t v1_ns = find_number(text, "\nthrottled_time ", 0);
    return v1_ns >= 0 ? v1_ns / NS_PER_USEC : number;
}

/* Returns by how much it has grown. */
static uint64_t read_counter(struct context_files *files, enum context_counter counter,
                             bool is_wanted) {
    int64_t value = is_wanted && files->fds[counter] >= 0 ? read_number(files, counter) : -1;
    int64_t before = TAKE(files->values[counter], value);
    return before >= 0 && value > before ? (uint64_t)(value - before) : 0;
}

static struct context_reading begin_reading(const struct context_files *files,
                                            struct counter_group *group, int64_t now_ns) {
    return (struct context_reading){TAKE(group->read_ns, now_ns) / NS_PER_USEC,
                                    now_ns / NS_PER_USEC, files->cgroup};
}

static uint64_t share_ns(const struct context_reading *reading, int64_t percent) {
    int64_t length_usec = MAX(reading->until_usec - reading->since_usec, USEC_PER_SEC);
    return (uint64_t)(length_usec * NS_PER_USEC / 100 * percent);
}

static bool matters(const struct context_files *files, struct context_demand demand) {
    return demand.is_sampled || files->has_cpu_limit || files->values[COUNTER_MEMORY_LIMIT] >= 0;
}

static struct context_reading read_cpu(struct context_files *files, struct context_demand demand,
                                       int64_t now_ns) {
    struct context_reading reading = begin_reading(files, &files->cpu, now_ns);
    reading.throttled_ns = read_counter(files, COUNTER_THROTTLED, true) * NS_PER_USEC;
    reading.cpu_pressure_ns =
        read_counter(files, COUNTER_CPU_PRESSURE, matters(files, demand)) * NS_PER_USEC;
    files->cpu.is_lively = reading.throttled_ns >= LEAST_THROTTLED_NS ||
                           reading.cpu_pressure_ns >= share_ns(&reading, LEAST_SHARE_PERCENT);
    return reading;
}

static bool has_memory_moved(const struct context_reading *told,
                             const struct context_reading *reading) {
    uint64_t moved_bytes = MAX(told->memory_bytes, reading->memory_bytes) -
                           MIN(told->memory_bytes, reading->memory_bytes);
    return reading->memory_bytes &&
           (moved_bytes >= MAX(told->memory_bytes / 100 * LEAST_MEMORY_PERCENT, MIB) ||
            reading->memory_limit_bytes != told->memory_limit_bytes);
}

static struct context_reading read_rest(struct context_files *files, struct context_demand demand,
                                        int64_t now_ns, struct oom_reading *ret_ooms) {
    int64_t since_ns = files->rest.read_ns;
    struct context_reading reading = begin_reading(files, &files->rest, now_ns);
    read_counter(files, COUNTER_MEMORY_LIMIT, true);
    bool is_wanted = matters(files, demand);
    read_counter(files, COUNTER_MEMORY, is_wanted);
    reading.memory_bytes = (uint64_t)MAX(files->values[COUNTER_MEMORY], 0);
    reading.memory_limit_bytes = (uint64_t)MAX(files->values[COUNTER_MEMORY_LIMIT], 0);
    reading.io_pressure_ns = read_counter(files, COUNTER_IO_PRESSURE, is_wanted) * NS_PER_USEC;
    reading.memory_pressure_ns =
        read_counter(files, COUNTER_MEMORY_PRESSURE, is_wanted) * NS_PER_USEC;
    reading.steal_ns = read_counter(files, COUNTER_STEAL, is_wanted) *
                       (uint64_t)(NS_PER_SEC / sysconf(_SC_CLK_TCK));

    if (files->values[COUNTER_OOM_KILLS] < 0)
        files->oom_counted_ns = now_ns;
    reading.oom_kills = read_counter(files, COUNTER_OOM_KILLS, true);
    if (files->values[COUNTER_OOM_KILLS] >= 0)
        *ret_ooms = (struct oom_reading){files->cgroup, files->oom_counted_ns, since_ns, now_ns,
                                         reading.oom_kills};

    return reading;
}

static bool stands_out(const struct context_files *files, struct context_demand demand,
                       const struct context_reading *rest, int64_t percent) {
    uint64_t pressure_ns = MAX(rest->io_pressure_ns, rest->memory_pressure_ns);
    return MAX(pressure_ns, rest->steal_ns) >= share_ns(rest, percent) ||
           (rest->oom_kills && matters(files, demand)) ||
           has_memory_moved(&files->told_memory, rest);
}

static bool is_due(const struct counter_group *group, int64_t now_ns) {
    return group->is_lively || !group->read_ns || now_ns - group->read_ns >= QUIET_PERIOD_NS;
}

struct context_news context_files_read(struct context_files *files, struct context_demand demand,
                                       int64_t now_ns) {
    struct context_news news = {};
    bool reads_rest = demand.is_urgent || !files->opened_ns || is_due(&files->rest, now_ns);
    if (!files->opened_ns || (reads_rest && now_ns - files->opened_ns >= REOPEN_PERIOD_NS))
        open_missing(files, now_ns);
    if (!reads_rest && !is_due(&files->cpu, now_ns) && !(demand.is_busy && matters(files, demand)))
        return news;
    struct context_reading cpu = read_cpu(files, demand, now_ns), rest = {};
    bool tells_rest = false;
    if (reads_rest) {
        rest = read_rest(files, demand, now_ns, &news.ooms);
        files->rest.is_lively = stands_out(files, demand, &rest, LIVELY_SHARE_PERCENT);
        tells_rest = stands_out(files, demand, &rest, LEAST_SHARE_PERCENT) ||
                     (rest.memory_bytes &&
                      rest.until_usec - files->told_memory.until_usec >= MEMORY_PERIOD_USEC);
        rest.since_usec = rest.since_usec ?: rest.until_usec - 1; /* the first has only memory */
    }
    if (tells_rest)
        news.readings[news.count++] = files->told_memory = rest;
    if (tells_rest && rest.since_usec == cpu.since_usec)
        reading_add(news.readings, &cpu);
    else if (files->cpu.is_lively)
        news.readings[news.count++] = cpu;
    return news;
}
