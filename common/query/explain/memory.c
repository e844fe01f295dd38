/* Processes that grow steadily, and what had grown before an OOM kill.
 *
 * Every program grows as it starts, and a collected heap between collections. So growth counts only
 * if the least size rose in each quarter of the time, and only if that time is long, the cgroup's
 * limit is near, or the session records memory and so is asked about it. */
#include "base/human.h"
#include "query/explain/explainer.h"
#include "query/views/sizes.h"
#include "store/holdings.h"

#define LEAST_GROWTH_BYTES (16 * MIB)
/* Of the size at its start. */
#define LEAST_GROWTH_PART 10
#define QUARTERS 4
#define LONG_USEC (5 * MINUTE_USEC)
#define SHORT_USEC (4 * USEC_PER_SEC)
#define NEAR_USEC HOUR_USEC
#define MAX_GROWING 5

/* The least that it held from an instant on. Before its next size is stored, it has about the last.
 */
static uint64_t floor_bytes(const struct process_life *life, int64_t time_usec) {
    uint64_t least_bytes = UINT64_MAX;
    for (size_t i = life->sizes.len; i-- > 0;) {
        const struct process_size *size = life->sizes.items[i];
        uint64_t bytes = size_own_bytes(size);
        if (size->time_usec < time_usec && i + 1 < life->sizes.len) {
            const struct process_size *next = life->sizes.items[i + 1];
            double part =
                (double)(time_usec - size->time_usec) / (double)(next->time_usec - size->time_usec);
            bytes = (uint64_t)((double)bytes * (1 - part) + (double)size_own_bytes(next) * part);
        }
        least_bytes = MIN(least_bytes, bytes);
        if (size->time_usec <= time_usec)
            break;
    }
    return least_bytes;
}

static size_t sizes_since(const struct process_life *life, int64_t time_usec) {
    size_t count = 0;
    vec_foreach(size, &life->sizes)
        count += (*size)->time_usec >= time_usec;
    return count;
}

static bool is_steady(const struct process_life *life, int64_t since_usec, int64_t until_usec) {
    uint64_t floors[QUARTERS + 1];
    for (int i = 0; i <= QUARTERS; i++)
        floors[i] = floor_bytes(life, since_usec + (until_usec - since_usec) / QUARTERS * i);
    uint64_t growth_bytes = floors[QUARTERS] - floors[0];
    bool steady = growth_bytes >= MAX(LEAST_GROWTH_BYTES, floors[0] / LEAST_GROWTH_PART) &&
                  sizes_since(life, since_usec) > QUARTERS;
    for (int i = 0; i < QUARTERS; i++) {
        uint64_t rise_bytes = floors[i + 1] - floors[i];
        steady &= rise_bytes >= growth_bytes / 10 && rise_bytes <= growth_bytes / 2;
    }
    return steady;
}

static bool is_within(const char *cgroup, const char *above) {
    const char *rest = after_prefix(cgroup, above);
    return above[0] && rest && (!rest[0] || rest[0] == '/');
}

/* The kernel takes back the cache of files before it kills, so only the processes' own counts. */
static void find_limit(const struct explainer *explainer, const struct process_lives *lives,
                       const struct task *task, struct finding *finding) {
    AUTO(table_free) TABLE(struct { const char *key; }) seen = {};
    double rate = (finding->level - finding->usual) / (double)finding_usec(finding);
    for (size_t i = explainer->context.readings.len; i-- > 0;) {
        const struct context_reading *reading = &explainer->context.readings.items[i];
        bool is_last = false;
        if (reading->memory_bytes && is_within(task->cgroup, reading->cgroup))
            table_put(&seen, &reading->cgroup, &is_last);
        if (!is_last || !reading->memory_limit_bytes)
            continue;
        double room_bytes = (double)reading->memory_limit_bytes;
        vec_foreach(life, &lives->all) {
            /* No end is stored for a process that exited while perfd was not running. */
            int64_t age_usec = finding->until_usec - life_last_size(life)->time_usec -
                               MAX(explainer->resolution_usec, explainer->context.size_step_usec);
            if (!life_last_size(life)->has_ended && age_usec <= SIZE_MAX_AGE_USEC &&
                is_within(life->task->cgroup, reading->cgroup))
                room_bytes -= (double)life_last_size(life)->anonymous_bytes;
        }
        /* What a fork shares is in the size of each process, but in the cgroup's only once. */
        room_bytes =
            MAX(room_bytes, (double)reading->memory_limit_bytes - (double)reading->memory_bytes);
        int64_t left_usec = (int64_t)CLAMP(room_bytes / rate, 1, 3650.0 * DAY_USEC);
        if (finding->limit_bytes && left_usec >= finding->left_usec)
            continue;
        finding->limit_bytes = reading->memory_limit_bytes;
        finding->left_usec = left_usec;
    }
}

/* Names the function that holds most of one event's bytes, if it says more than the one before. */
static void find_holder(struct explainer *explainer, struct finding *finding, unsigned need,
                        int64_t until_usec) {
    struct query query = explainer->query;
    query.pids = (struct number_filter){{&(int64_t){finding->pid}, 1}};
    query.events = (struct pattern_filter){};
    query.since_usec = finding->grown_usec;
    query.until_usec = until_usec;
    query.needs = need | NEED_CALLERS;
    AUTO(profile_freep) struct profile *profile = explainer_ask(explainer, query);
    if (!profile || !profile->cells.len)
        return;
    AUTO_FREE uint64_t *totals = xnew(uint64_t, profile->locations.len);
    uint32_t best = profile_path(profile, profile->cells.items->key.stack)->location;
    vec_foreach(cell, &profile->cells)
        totals[profile_path(profile, cell->key.stack)->location] += cell->period;
    for (uint32_t id = 0; id < profile->locations.len; id++)
        if ((COMPARE(totals[id], totals[best]) ?: profile_compare_locations(profile, best, id)) > 0)
            best = id;
    double whole =
        MAX((double)profile->metadata.events.items->total, finding->level - finding->usual);
    double share = (double)totals[best] / whole;
    if (finding->sym && share < MIN(finding->share, 0.5))
        return;
    const struct code_location *location = profile_location(profile, best);
    finding->sym = explainer_keep(explainer, profile_text(profile, location->sym));
    finding->dso = explainer_keep(explainer, profile_text(profile, location->dso));
    finding->share = share;
    finding->holdings = need;
}

/* The heap knows who keeps memory, and not only who touched it first, so it has the last word. */
static void find_holders(struct explainer *explainer, struct finding *finding, int64_t until_usec) {
    finding->has_holdings = explainer->held_events;
    if (explainer->held_events & 1U << HOLDING_RESIDENT)
        find_holder(explainer, finding, NEED_RESIDENT, until_usec);
    if (explainer->held_events & 1U << HOLDING_HEAP)
        find_holder(explainer, finding, NEED_HEAP, until_usec);
}

/* The longest time up to its last size in which it grew steadily. Its kind is none if there is
 * none.
 */
static struct finding growth_of(const struct process_life *life) {
    const struct process_size *last = life_last_size(life);
    int64_t until_usec = last->time_usec;
    for (int64_t length_usec = until_usec - life->sizes.items[0]->time_usec;
         length_usec >= SHORT_USEC && !last->has_ended; length_usec -= length_usec / 4) {
        int64_t since_usec = until_usec - length_usec;
        if (is_steady(life, since_usec, until_usec))
            return (struct finding){FINDING_MEMORY,
                                    since_usec,
                                    until_usec,
                                    .pid = life->task->pid,
                                    .measure = MEASURE_BYTES,
                                    .level = (double)size_own_bytes(last),
                                    .usual = (double)floor_bytes(life, since_usec),
                                    .grown_usec = since_usec};
    }
    return (struct finding){FINDING_KINDS};
}

void find_growth(struct explainer *explainer, int64_t since_usec, int64_t until_usec) {
    AUTO(process_lives_free)
    struct process_lives lives = process_lives_find(&explainer->context, INT64_MIN, until_usec);
    size_t found = 0;
    vec_foreach(life, &lives.all) {
        struct finding finding = growth_of(life);
        if (finding.kind == FINDING_KINDS || finding.until_usec < since_usec)
            continue;
        find_limit(explainer, &lives, life->task, &finding);
        bool is_near = finding.limit_bytes && finding.left_usec < NEAR_USEC;
        if (!is_near && !explainer->held_events && finding_usec(&finding) < LONG_USEC)
            continue;
        finding.actor = actor_of_task(explainer, life->task);
        finding.comm = explainer_keep(explainer, life->task->comm);
        /* It ranks as a spike of a second for each 100 MiB, or of a day if the end is near. */
        finding.size = (finding.level - finding.usual) / (100 * MIB) * NS_PER_SEC +
                       (is_near ? (double)DAY_USEC * NS_PER_USEC : 0);
        find_holders(explainer, &finding, finding.until_usec + 1);
        vec_push(&explainer->candidates, finding);
        if (++found == MAX_GROWING)
            break;
    }
}

/* The growth began when the process was last within a twentieth of it from its least size. */
void find_fatal_growth(struct explainer *explainer, struct finding *finding) {
    AUTO(process_lives_free)
    struct process_lives lives =
        process_lives_find(&explainer->context, INT64_MIN, finding->died_usec);
    const struct process_life *life = NULL;
    vec_foreach(other, &lives.all) {
        if (other->task->pid == finding->pid && !life_last_size(other)->has_ended)
            life = other;
    }
    finding->grown_usec = explainer->query.since_usec;
    if (life) {
        uint64_t least_bytes = floor_bytes(life, INT64_MIN);
        uint64_t last_bytes = size_own_bytes(life_last_size(life));
        const struct process_size *start = life->sizes.items[0];
        vec_foreach(size, &life->sizes) {
            if (size_own_bytes(*size) <= least_bytes + (last_bytes - least_bytes) / 20)
                start = *size;
        }
        finding->measure = MEASURE_BYTES;
        finding->level = (double)last_bytes;
        finding->usual = (double)size_own_bytes(start);
        finding->grown_usec = start->time_usec;
    }
    find_holders(explainer, finding, finding->died_usec);
}

static struct human size_of(double bytes) {
    return human_size((int64_t)MIN(bytes, 0x1p62));
}

static void put_rate(struct buffer *out, const struct finding *finding) {
    double per_minute =
        (finding->level - finding->usual) * MINUTE_USEC / (double)finding_usec(finding);
    buffer_printf(out, per_minute < MIB ? " (%s an hour)" : " (%s a minute)",
                  size_of(per_minute < MIB ? per_minute * 60 : per_minute).text);
}

void describe_memory(struct buffer *out, const struct finding *finding) {
    int64_t until_usec = finding->is_oom_kill ? finding->died_usec : finding->until_usec;
    struct human length = human_duration(usec_to_ns(until_usec - finding->grown_usec));
    if (finding->measure == MEASURE_BYTES && finding->level - finding->usual >= MIB)
        buffer_printf(out, "%s from %s to %s in %s",
                      finding->is_oom_kill ? ", after it had grown" : " grew steadily",
                      size_of(finding->usual).text, size_of(finding->level).text, length.text);
    else if (finding->measure == MEASURE_BYTES)
        buffer_printf(out, "; it held %s when that was last read, %s before",
                      size_of(finding->level).text, length.text);
    if (!finding->is_oom_kill)
        put_rate(out, finding);
    if (finding->sym && !finding->holdings)
        buffer_printf(out, "; it last ran in %s", finding->sym);
    else if (finding->sym)
        buffer_printf(out, "; %.0f%% of its new memory was %s in %s", finding->share * 100,
                      finding->holdings == NEED_HEAP ? "allocated" : "first touched", finding->sym);
    if (finding->limit_bytes)
        buffer_printf(out, "; at that rate its cgroup reaches its limit of %s in %s",
                      size_of((double)finding->limit_bytes).text,
                      human_duration(usec_to_ns(finding->left_usec)).text);
    if (!finding->has_holdings)
        buffer_put_text(out, "; a session with --memory would show where");
}
