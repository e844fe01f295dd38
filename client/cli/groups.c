/* The options that several commands share. */
#include "base/pool.h"
#include "cli/command.h"
#include "protocol/address.h"
#include "query/query.h"

static const struct option_row general_rows[] = {
    {"json", 0, OPTION_FLAG, .help = "print the reply as JSON"},
    {"socket", 0, OPTION_TEXT, "PATH",
     .help = "the daemon's socket (PERFD_SOCKET, or else " DEFAULT_SOCKET_PATH ")"},
    {"full-names", 0, OPTION_FLAG, .help = "shorten no names, and show files with their paths"},
    {"help", 'h', OPTION_FLAG, .help = "show this help"},
    {"version", 'V', OPTION_FLAG, .help = "show the version"},
    {},
};

const struct option_group general_options = {"General", general_rows};

static const struct option_row source_rows[] = {
    {"input", 'i', OPTION_INPUT, "FILE",
     .help = "read a snapshot file, a session's directory or perf.data; - is standard input. "
             "Several are merged"},
    {"symfs", 0, OPTION_TEXT, "DIR", .help = "with -i: look for the recorded binaries under DIR"},
    {"kallsyms", 0, OPTION_TEXT, "FILE", .help = "with -i: the recorded kernel's symbols"},
    {"debuginfod", 0, OPTION_FLAG, .help = "fetch debug files from the servers in DEBUGINFOD_URLS"},
    {"jobs", 'j', OPTION_NUMBER, "N", "jobs", "use at most N threads (one a CPU)", .min = 1,
     .max = POOL_MAX_WORKERS},
    {},
};

const struct option_group source_options = {
    "Source", source_rows,
    "Without a SESSION or -i: the session that you started last, or else the only one. host counts "
    "only if there is no other."};

static const struct option_row source_text_rows[] = {
    {"source-dir", 0, OPTION_TEXTS, "DIR",
     .help = "look for source files under DIR, by the longest end of their paths"},
    {"source-map", 0, OPTION_TEXTS, "OLD=NEW",
     .help = "source files that were built under OLD are under NEW"},
    {},
};

const struct option_group source_text_options = {"Source code", source_text_rows};

static const struct option_row window_rows[] = {
    {"last", 0, OPTION_TEXT, "DURATION", .help = "this much, up to the recording's end"},
    {"since", 0, OPTION_TEXT, "TIME", .help = "from TIME on"},
    {"until", 0, OPTION_TEXT, "TIME", .help = "before TIME"},
    {"at", 0, OPTION_TEXT, "TIME", .help = "from TIME on, for one minute or as long as --for says"},
    {"for", 0, OPTION_TEXT, "DURATION", .help = "the window's length"},
    {},
};

const struct option_group window_options = {
    "Window", window_rows,
    "TIME is 03:12, 3:12:30pm, '2026-03-01 03:12', RFC 3339, 'yesterday 23:50', '10m ago', "
    "@1772334720, what date, syslog, journalctl or nginx print, or a mark's name. DURATION is "
    "250ms, 90s, 5m, 1h30m or 2d."};

static const struct option_row filter_rows[] = {
    {"pid", 'p', OPTION_NUMBERS, "PIDS", "pids", "only these processes", .max = INT32_MAX},
    {"tid", 't', OPTION_NUMBERS, "TIDS", "tids", "only these threads", .max = INT32_MAX},
    {"comm", 0, OPTION_TEXTS, "NAMES", "comms", "only threads with these names"},
    {"service", 0, OPTION_TEXTS, "NAMES", "services",
     "only the units of these names, or else the containers, the pods or the processes"},
    {"unit", 0, OPTION_TEXTS, "UNITS", "units", "only these systemd units"},
    {"cgroup", 0, OPTION_TEXTS, "PATHS", "cgroups", "only these cgroups, and those below them"},
    {"container", 0, OPTION_TEXTS, "NAMES", "containers", "only these containers, by name or id"},
    {"pod", 0, OPTION_TEXTS, "NAMES", "pods", "only these pods, as NAME or NAMESPACE/NAME"},
    {"uid", 'u', OPTION_USERS, "USERS", "uids", "only what these users ran, by number or name",
     .max = UINT32_MAX - 1},
    {"cpu", 'C', OPTION_RANGES, "CPUS", "cpus", "only these CPUs, as in 0,4-7", .max = UINT16_MAX},
    {"dso", 0, OPTION_TEXTS, "FILES", "dsos", "only code in these files, by path or by name"},
    {"sym", 0, OPTION_TEXTS, "NAMES", "syms", "only time in these functions themselves"},
    {"under", 0, OPTION_TEXTS, "NAMES", "under",
     "only time in these functions and all that they call"},
    {"event", 'e', OPTION_EVENTS, "EVENTS", "events", "only these events"},
    {"frames", 0, OPTION_WORD, "MODE", "frames",
     "mixed (the default) has a language's frames in place of its runtime's; all has both; native "
     "has none of a language",
     frames_mode_names},
    {},
};

const struct option_group filter_options = {
    "Filters", filter_rows, "Each takes a list with commas. Names may be patterns: 'ngx_http_*'."};

static const struct option_row target_rows[] = {
    {"pid", 'p', OPTION_NUMBERS, "PIDS", "pids", "these processes, as the operands do", .min = 1,
     .max = INT32_MAX},
    {"tid", 't', OPTION_NUMBERS, "TIDS", "tids", "just these threads", .min = 1, .max = INT32_MAX},
    {"comm", 0, OPTION_TEXTS, "NAMES", "comms", "whatever has such a name, as in 'php-fpm*'"},
    {},
};

const struct option_group target_options = {"Targets", target_rows};

static const struct option_row rule_rows[] = {
    {"uid", 'u', OPTION_USERS, "USERS", "uids", "all that these users run, by number or name",
     .max = UINT32_MAX - 1},
    {"cgroup", 0, OPTION_TEXTS, "PATHS", "cgroups",
     "all in these cgroups, and below them; patterns work"},
    {"unit", 0, OPTION_TEXTS, "UNITS", "units", "these systemd units, across their restarts"},
    {"container", 0, OPTION_TEXTS, "NAMES", "containers", "these containers, by name or id"},
    {"pod", 0, OPTION_TEXTS, "NAMES", "pods", "these pods, as NAME or NAMESPACE/NAME"},
    {"all", 'a', OPTION_FLAG, NULL, "all", "the whole machine"},
    {"no-children", 0, OPTION_FLAG, .help = "leave out the descendants of a process"},
    {},
};

const struct option_group rule_options = {
    "More targets", rule_rows,
    "Targets add up. Those that are not numbers of processes or threads wait for matches, and "
    "outlive them."};

/* The last two rows: those that no filter is named like. */
const struct option_group unfiltered_rule_options = {
    "Targets", rule_rows + ARRAY_LEN(rule_rows) - 3,
    "Without a SESSION, -i or a past window, --uid, --cgroup, --unit, --container and --pod are "
    "targets too, and not filters."};

static const char *const stack_modes[] = {"dwarf", "fp", "none", NULL};

static const struct option_row start_rows[] = {
    {"name", 0, OPTION_TEXT, "NAME", "name", "the session's name (the target's, made unique)"},
    {"frequency", 'F', OPTION_NUMBER, "HZ", "frequency_hz", "samples a second on each CPU (99)",
     .min = 1, .max = INT32_MAX},
    {"event", 'e', OPTION_EVENTS, "EVENTS", "events", "what to sample (cpu-clock)"},
    {"count", 0, OPTION_EVENTS, "EVENTS", "count",
     "also count these events, or the usual ones, exactly, for stat; this slows each context "
     "switch a little",
     .implied = ""},
    {"off-cpu", 0, OPTION_FLAG, NULL, "off_cpu",
     "also record where threads wait and for whom, for --wall; this slows each context switch a "
     "little"},
    {"memory", 0, OPTION_FLAG, NULL, "memory",
     "also record who first touched the memory that is still held; cheap enough to leave on"},
    {"heap", 0, OPTION_FLAG, NULL, "heap",
     "also record who allocated and did not free; this slows each allocation, but for Go"},
    {"max-slowdown", 0, OPTION_PERCENT, "PERCENT", "max_slowdown_percent",
     "take the probes of --heap off a process that they slow by more than this (10)", .max = 10000},
    {"stacks", 0, OPTION_WORD, "MODE", "stacks",
     "unwind by dwarf (the default) or by fp, frame pointers; or none", stack_modes},
    {"stack-size", 0, OPTION_SIZE, "SIZE", "stack_size_bytes",
     "how much of a stack to copy for dwarf, as in 32k; BPF copies what is in use unless this is "
     "below the default"},
    {"for", 0, OPTION_DURATION, "DURATION", "for_ns", "stop after this long, as in 90s"},
    {"keep", 0, OPTION_DURATION, "DURATION", "keep_ns", "delete data older than this, as in 24h"},
    {"keep-samples", 0, OPTION_DURATION, "DURATION", "keep_samples_ns",
     "keep only totals for each minute of data older than this (24h)"},
    {"keep-minutes", 0, OPTION_DURATION, "DURATION", "keep_minutes_ns",
     "keep only totals for each hour of data older than this (30d)"},
    {"max-size", 0, OPTION_SIZE, "SIZE", "max_size_bytes",
     "delete the oldest data above this size, as in 1G"},
    {},
};

const struct option_group start_options = {"Recording", start_rows};
