#include "kernel/generic_events.h"

#include <ctype.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "base/text.h"

#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id

static const struct generic_event named[] = {
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK)},
    {"task-clock", NULL, SOFTWARE(TASK_CLOCK)},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ)},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS)},
    {"cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES)},
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS)},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES)},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES)},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES)},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES)},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
};

/* A cache event is a cache, an operation and a result. Each list starts with the usual spelling. */
static const char *const caches[PERF_COUNT_HW_CACHE_MAX] = {
    [PERF_COUNT_HW_CACHE_L1D] = "L1-dcache l1d l1-d l1-data",
    [PERF_COUNT_HW_CACHE_L1I] = "L1-icache l1i l1-i l1-instruction",
    [PERF_COUNT_HW_CACHE_LL] = "LLC",
    [PERF_COUNT_HW_CACHE_DTLB] = "dTLB d-tlb data-tlb",
    [PERF_COUNT_HW_CACHE_ITLB] = "iTLB i-tlb instruction-tlb",
    [PERF_COUNT_HW_CACHE_BPU] = "branch bpu btb",
    [PERF_COUNT_HW_CACHE_NODE] = "node",
};
static const char *const operations[PERF_COUNT_HW_CACHE_OP_MAX] = {
    [PERF_COUNT_HW_CACHE_OP_READ] = "load loads read",
    [PERF_COUNT_HW_CACHE_OP_WRITE] = "store stores write",
    [PERF_COUNT_HW_CACHE_OP_PREFETCH] = "prefetch prefetches",
};
static const char *const results[PERF_COUNT_HW_CACHE_RESULT_MAX] = {
    [PERF_COUNT_HW_CACHE_RESULT_ACCESS] = "refs access",
    [PERF_COUNT_HW_CACHE_RESULT_MISS] = "misses miss",
};

static const char *next_word(const char *words) {
    words += strcspn(words, " ");
    return words + (*words == ' ');
}

/* Steps over one of `words`, if `*text` has it before its end or before a dash and more. */
static bool take_word(const char **text, const char *words) {
    for (; *words; words = next_word(words)) {
        size_t length = strcspn(words, " ");
        if (strncasecmp(*text, words, length) != 0)
            continue;
        const char *rest = *text + length;
        if (!*rest || (*rest == '-' && rest[1])) {
            *text = rest + (*rest == '-');
            return true;
        }
    }
    return false;
}

static int take_part(const char **text, const char *const *parts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (take_word(text, parts[i]))
            return (int)i;
    return -1;
}

static struct generic_event cache_event(size_t cache, size_t operation, size_t result) {
    struct generic_event event = {
        .type = PERF_TYPE_HW_CACHE,
        .config = cache | operation << 8 | result << 16,
    };
    bool misses = result == PERF_COUNT_HW_CACHE_RESULT_MISS;
    const char *verb = misses ? operations[operation] : next_word(operations[operation]);
    snprintf(event.name, sizeof(event.name), "%.*s-%.*s%s", (int)strcspn(caches[cache], " "),
             caches[cache], (int)strcspn(verb, " "), verb, misses ? "-misses" : "");
    return event;
}

static bool find_cache(const char *typed, struct generic_event *ret) {
    int cache = take_part(&typed, caches, ARRAY_LEN(caches));
    int operation = take_part(&typed, operations, ARRAY_LEN(operations));
    int result = take_part(&typed, results, ARRAY_LEN(results));
    /* "branch-miss" is more likely a slip for branch-misses than a way to say branch-load-misses.
     */
    bool vague = operation < 0 && (result < 0 || cache == PERF_COUNT_HW_CACHE_BPU);
    if (cache < 0 || vague || *typed)
        return false;
    *ret = cache_event((size_t)cache, (size_t)MAX(operation, 0), (size_t)MAX(result, 0));
    return true;
}

static bool find_raw(const char *typed, struct generic_event *ret) {
    uint64_t config = 0;
    if (tolower((unsigned char)*typed) != 'r' || strlen(typed) >= sizeof(ret->name) ||
        text_to_u64(typed + 1, 16, UINT64_MAX, &config) < 0)
        return false;
    *ret = (struct generic_event){.type = PERF_TYPE_RAW, .config = config};
    for (size_t i = 0; typed[i]; i++)
        ret->name[i] = (char)tolower((unsigned char)typed[i]);
    return true;
}

bool generic_find(const char *typed, struct generic_event *ret) {
    for (size_t i = 0; i < ARRAY_LEN(named); i++)
        if (strcasecmp(typed, named[i].name) == 0 ||
            (named[i].alias && strcasecmp(typed, named[i].alias) == 0)) {
            *ret = named[i];
            return true;
        }
    return find_cache(typed, ret) || find_raw(typed, ret);
}

bool generic_at(size_t index, struct generic_event *ret) {
    if (index < ARRAY_LEN(named)) {
        *ret = named[index];
        return true;
    }
    index -= ARRAY_LEN(named);
    size_t result = index % ARRAY_LEN(results), pair = index / ARRAY_LEN(results);
    size_t operation = pair % ARRAY_LEN(operations), cache = pair / ARRAY_LEN(operations);
    if (cache >= ARRAY_LEN(caches))
        return false;
    *ret = cache_event(cache, operation, result);
    return true;
}

bool generic_by_number(uint32_t type, uint64_t config, struct generic_event *ret) {
    struct generic_event event;
    for (size_t i = 0; generic_at(i, &event); i++)
        if (event.type == type && event.config == config) {
            *ret = event;
            return true;
        }
    return false;
}

void generic_names(struct sysfs_names *names) {
    struct generic_event event;
    for (size_t i = 0; generic_at(i, &event); i++) {
        vec_push(&names->all, xstrdup(event.name));
        if (event.alias)
            vec_push(&names->all, xstrdup(event.alias));
    }
}
