#include "compaction/schedule.h"

#include <math.h>

/* A slice goes only when all of it has expired, so it spans a small part of what is kept. Below the
 * shorter of these spans, compaction would gain nothing. */
#define SPANS_IN_KEEP 24
#define LEAST_SPAN_USEC (5 * MINUTE_USEC)

/* For the ends of waits, and for whoever is still looking at an incident. */
#define SETTLING_USEC (5 * MINUTE_USEC)

/* Under a limit on size: when totals start to replace samples, and the parts of the limit that
 * samples, and samples with minutes, may keep however much else there is. */
#define PRESSURE_SHARE 0.75
#define SAMPLES_SHARE 0.25
#define FINER_SHARE 0.35

/* The parts of that limit at which recorded slices are compacted early, and at which a slice of
 * hours is not extended. Extending one writes it anew, so that has a limit too. */
#define RECORDED_PART 8
#define HOURS_PART 16
#define HOURS_MAX_BYTES (96 * (int64_t)MIB)

/* A shorter session is read quickly enough from its samples. */
#define LEAST_HOURS_USEC (2 * HOUR_USEC)

struct sizes {
    int64_t of_level[LEVELS], samples_bytes, finer_bytes, total_bytes;
};

static struct sizes measure(const struct slice_levels *levels) {
    struct sizes sizes = {};
    vec_foreach(slice, &levels->all)
        sizes.of_level[slice->name.level] += slice->is_superseded ? 0 : (int64_t)slice->size_bytes;
    sizes.samples_bytes = sizes.of_level[LEVEL_RECORDED] + sizes.of_level[LEVEL_SAMPLES];
    sizes.finer_bytes = sizes.samples_bytes + sizes.of_level[LEVEL_MINUTES];
    sizes.total_bytes = sizes.finer_bytes + sizes.of_level[LEVEL_HOURS];
    return sizes;
}

static bool is_over(int64_t size_bytes, double share, const struct history_policy *policy) {
    return policy->max_size_bytes && (double)size_bytes > share * (double)policy->max_size_bytes;
}

static int64_t age_usec(int64_t keep_ns) {
    return keep_ns ? keep_ns / NS_PER_USEC : INT64_MAX / 4;
}

/* Totals for an hour would outlast a shorter age by too much. */
static bool has_hours(const struct history_policy *policy) {
    return age_usec(policy->keep_ns) >= SPANS_IN_KEEP * HOUR_USEC;
}

static bool is_live(const struct listed_slice *slice, enum slice_level level) {
    return slice->name.level == level && !slice->is_superseded;
}

bool schedule_trusts_clock(struct clock_trust *trust, const struct history_policy *policy,
                           int64_t now_usec, int64_t now_ns, int64_t *due_usec) {
    bool has_leapt = trust->trusted_usec && now_usec - trust->trusted_usec > LEAP_USEC &&
                     age_usec(policy->keep_ns) > LEAP_USEC;
    trust->leapt_ns = has_leapt ? trust->leapt_ns ?: now_ns : 0;
    if (has_leapt && now_ns - trust->leapt_ns < DOUBT_NS) {
        *due_usec = MIN(*due_usec, now_usec + MINUTE_USEC);
        return false;
    }
    *trust = (struct clock_trust){now_usec};
    return true;
}

void compaction_job_free(struct compaction_job *job) {
    vec_free(&job->inputs);
}

struct scheduler {
    const struct slice_levels *levels;
    const struct history_policy *policy;
    struct sizes sizes;
    int64_t now_usec;
    bool is_pressed;
};

/* Each of these four returns when its job is due, and fills that in whether it is or not. */

static int64_t join_recorded(const struct scheduler *scheduler, struct compaction_job *job) {
    const struct history_policy *policy = scheduler->policy;
    int64_t span_usec = MIN(age_usec(policy->keep_ns) / SPANS_IN_KEEP, HOUR_USEC);
    bool is_worth_it = span_usec >= LEAST_SPAN_USEC || policy->keep_samples_ns < policy->keep_ns;
    span_usec = MAX(MIN(span_usec, age_usec(policy->keep_samples_ns)), USEC_PER_SEC);

    const struct listed_slice *all = scheduler->levels->all.items;
    int64_t end_usec = INT64_MAX, size_bytes = 0;
    bool is_complete = !policy->is_recording;
    job->level = LEVEL_SAMPLES;
    for (size_t i = 0; i < scheduler->levels->all.len; i++) {
        int64_t own_end_usec = round_down_usec(all[i].name.start_usec, span_usec) + span_usec;
        bool belongs = is_live(&all[i], LEVEL_RECORDED);
        if (job->inputs.len && (!belongs || own_end_usec != end_usec)) {
            is_complete = true;
            break;
        }
        if (!belongs || (policy->is_recording && i + 1 == scheduler->levels->all.len))
            continue;
        end_usec = own_end_usec;
        size_bytes += (int64_t)all[i].size_bytes;
        vec_push(&job->inputs, all[i].name);
    }
    job->is_oldest =
        job->inputs.len && job->inputs.items->start_usec == levels_start_usec(scheduler->levels);
    if (job->inputs.len && (is_over(size_bytes, 1.0 / RECORDED_PART, policy) ||
                            (is_complete && is_over(scheduler->sizes.of_level[LEVEL_RECORDED],
                                                    1.0 / RECORDED_PART, policy))))
        return scheduler->now_usec;
    return job->inputs.len && is_complete && is_worth_it ? end_usec + MIN(SETTLING_USEC, span_usec)
                                                         : INT64_MAX;
}

static bool may_extend(const struct scheduler *scheduler, const struct listed_slice *hours,
                       const struct slice_name *next) {
    return (int64_t)hours->size_bytes < HOURS_MAX_BYTES &&
           !is_over((int64_t)hours->size_bytes, 1.0 / HOURS_PART, scheduler->policy) &&
           hours->name.start_usec / DAY_USEC == next->start_usec / DAY_USEC &&
           slice_last_sequence(&hours->name) + 1 == next->sequence;
}

/* Only what follows the newest hours, since older ones may have been deleted on purpose. */
static int64_t add_hours(const struct scheduler *scheduler, struct compaction_job *job) {
    const struct listed_slice *hours = NULL;
    vec_foreach(slice, &scheduler->levels->all)
        hours = is_live(slice, LEVEL_HOURS) ? slice : hours;
    job->level = LEVEL_HOURS;
    vec_foreach(slice, &scheduler->levels->all) {
        const struct slice_name *name = &slice->name;
        if (slice->is_superseded || (hours && name->sequence <= slice_last_sequence(&hours->name)))
            continue;
        if (name->level == LEVEL_RECORDED ||
            (job->inputs.len &&
             (slice_last_sequence(vec_last(&job->inputs)) + 1 != name->sequence ||
              job->inputs.items[0].start_usec / DAY_USEC != name->start_usec / DAY_USEC)))
            break;
        if (!job->inputs.len && hours && may_extend(scheduler, hours, name))
            vec_push(&job->inputs, hours->name);
        vec_push(&job->inputs, *name);
    }
    if (!job->inputs.len || !has_hours(scheduler->policy))
        return INT64_MAX;
    if (hours || scheduler->is_pressed)
        return scheduler->now_usec;
    const struct history_policy *policy = scheduler->policy;
    int64_t start_usec = job->inputs.items[0].start_usec;
    if (start_usec + age_usec(policy->keep_ns) < scheduler->now_usec + LEAST_HOURS_USEC)
        return INT64_MAX; /* it would be deleted with the first of them */
    return slice_until_usec(&vec_last(&scheduler->levels->all)->name) - start_usec >
                   LEAST_HOURS_USEC
               ? scheduler->now_usec
               : start_usec + age_usec(policy->keep_minutes_ns);
}

static int64_t drop_samples(const struct scheduler *scheduler, struct compaction_job *job) {
    job->level = LEVEL_MINUTES;
    vec_foreach(slice, &scheduler->levels->all) {
        if (!is_live(slice, LEVEL_SAMPLES))
            continue;
        vec_push(&job->inputs, slice->name);
        const struct history_policy *policy = scheduler->policy;
        if (scheduler->is_pressed && is_over(scheduler->sizes.samples_bytes, SAMPLES_SHARE, policy))
            return scheduler->now_usec;
        return age_usec(policy->keep_samples_ns) < age_usec(policy->keep_ns)
                   ? slice_until_usec(&slice->name) + age_usec(policy->keep_samples_ns)
                   : INT64_MAX;
    }
    return INT64_MAX;
}

/* Hours that finer slices repeat in full are deleted instead. */
static int64_t trim_hours(const struct scheduler *scheduler, struct compaction_job *job) {
    int64_t keep_usec = age_usec(scheduler->policy->keep_ns);
    job->level = LEVEL_HOURS;
    job->since_usec = round_down_usec(scheduler->now_usec - keep_usec, HOUR_USEC);
    vec_foreach(slice, &scheduler->levels->all) {
        if (!is_live(slice, LEVEL_HOURS) || slice->coarse_until_usec == INT64_MIN)
            continue;
        int64_t next_usec = round_down_usec(slice->name.start_usec, HOUR_USEC) + HOUR_USEC;
        if (MAX(next_usec, job->since_usec) >= slice_until_usec(&slice->name))
            return INT64_MAX;
        vec_push(&job->inputs, slice->name);
        return scheduler->policy->keep_ns ? next_usec + keep_usec : INT64_MAX;
    }
    return INT64_MAX;
}

int64_t schedule_compaction(const struct slice_levels *levels, const struct history_policy *policy,
                            int64_t now_usec, struct compaction_job *job) {
    /* Hours come first, so that retention can always make room by deleting finer slices. */
    static int64_t (*const kinds[])(const struct scheduler *, struct compaction_job *) = {
        trim_hours, add_hours, join_recorded, drop_samples};
    struct scheduler scheduler = {levels, policy, measure(levels), now_usec};
    scheduler.is_pressed = is_over(scheduler.sizes.total_bytes, PRESSURE_SHARE, policy);
    int64_t due_usec = INT64_MAX;
    for (size_t i = 0; i < ARRAY_LEN(kinds) && due_usec > now_usec; i++) {
        int64_t own_usec = kinds[i](&scheduler, job);
        due_usec = MIN(due_usec, own_usec);
        if (due_usec > now_usec) {
            compaction_job_free(job);
            *job = (struct compaction_job){};
        }
    }
    return due_usec;
}

size_t schedule_expiry(const struct slice_levels *levels, const struct history_policy *policy,
                       int64_t now_usec, int64_t *due_usec) {
    const struct listed_slice *all = levels->all.items;
    for (size_t i = 0; i < levels->all.len; i++)
        if (all[i].is_superseded)
            return i;
    bool is_oldest_finer = true;
    for (size_t i = 0; i + 1 < levels->all.len; i++) {
        const struct listed_slice *slice = &all[i];
        int64_t end_usec = slice_until_usec(&slice->name);
        int64_t expiry_usec = end_usec + age_usec(policy->keep_ns);
        bool is_covered = slice->roll_up != NO_ROLL_UP;
        if (slice->name.level != LEVEL_HOURS && !TAKE(is_oldest_finer, false))
            break;
        if (expiry_usec <= now_usec)
            return is_covered && all[slice->roll_up].coarse_until_usec == INT64_MIN ? slice->roll_up
                                                                                    : i;
        int64_t finer_usec =
            end_usec + MAX(age_usec(policy->keep_minutes_ns), age_usec(policy->keep_samples_ns));
        if (is_covered && finer_usec <= now_usec)
            return i;
        expiry_usec = is_covered ? MIN(expiry_usec, finer_usec) : expiry_usec;
        *due_usec = MIN(*due_usec, expiry_usec);
    }
    return SIZE_MAX;
}

size_t schedule_coarsening(const struct slice_levels *levels, const struct history_policy *policy) {
    bool has_plenty = is_over(measure(levels).finer_bytes, FINER_SHARE, policy);
    for (size_t i = 0; has_plenty && i < levels->all.len; i++) {
        const struct listed_slice *slice = &levels->all.items[i];
        if (slice->name.level != LEVEL_HOURS)
            return slice->roll_up != NO_ROLL_UP ? i : SIZE_MAX;
    }
    return SIZE_MAX;
}

/* Shares out the limit as the rules above come to. A level that has no data yet is taken to need as
 * much as the one before it, so its reach errs on the short side. */
static void project(const struct history_policy *policy, const double bytes_per_usec[],
                    struct history_level ret[HISTORY_LEVELS]) {
    double keep = (double)age_usec(policy->keep_ns);
    double samples = MIN((double)age_usec(policy->keep_samples_ns), keep);
    double finer = has_hours(policy) ? MIN((double)age_usec(policy->keep_minutes_ns), keep) : keep;
    double hours = has_hours(policy) ? keep : 0;
    double minutes = MAX(finer - samples, 0), most = (double)policy->max_size_bytes ?: INFINITY;

    double hours_bytes = hours * bytes_per_usec[2];
    double others_bytes = minutes * bytes_per_usec[1] + hours_bytes;
    double room_bytes = MAX(most * PRESSURE_SHARE - others_bytes, most * SAMPLES_SHARE);
    samples = MIN(samples, room_bytes / bytes_per_usec[0]);
    room_bytes = MAX(most - hours_bytes, most * FINER_SHARE) - samples * bytes_per_usec[0];
    minutes = CLAMP(room_bytes / bytes_per_usec[1], 0, MAX(finer - samples, 0));
    room_bytes = most - samples * bytes_per_usec[0] - minutes * bytes_per_usec[1];
    hours = MIN(hours, room_bytes / bytes_per_usec[2]);

    double reaches[] = {samples, minutes > 0 ? samples + minutes : 0,
                        hours > samples + minutes ? hours : 0};
    for (size_t i = 0; i < HISTORY_LEVELS; i++)
        ret[i].reach_ns = usec_to_ns((int64_t)MIN(reaches[i], (double)(INT64_MAX / 4)));
}

void schedule_describe(const struct slice_levels *levels, const struct history_policy *policy,
                       int64_t until_usec, struct history_level ret[HISTORY_LEVELS]) {
    double sizes_bytes[LEVELS] = {}, lengths_usec[LEVELS] = {};
    memset(ret, 0, HISTORY_LEVELS * sizeof(*ret));
    vec_foreach(slice, &levels->all) {
        const struct slice_name *name = &slice->name;
        struct history_level *level = &ret[MAX(name->level, LEVEL_SAMPLES) - LEVEL_SAMPLES];
        if (slice->is_superseded)
            continue;
        level->since_usec = MIN(level->since_usec ?: INT64_MAX, name->start_usec);
        level->size_bytes += slice->size_bytes;
        sizes_bytes[name->level] += (double)slice->size_bytes;
        lengths_usec[name->level] +=
            (double)MAX(MIN(slice_until_usec(name), until_usec) - name->start_usec, USEC_PER_SEC);
    }
    double rates[LEVELS] = {};
    for (size_t i = 0; i < LEVELS; i++)
        rates[i] = sizes_bytes[i] ? sizes_bytes[i] / lengths_usec[i] : i ? rates[i - 1] : 0;
    if (rates[LEVEL_SAMPLES] > 0)
        project(policy, rates + LEVEL_SAMPLES, ret);
}
