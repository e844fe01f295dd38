/* Compacts what a history has left on the disk, and is killed after any step. */
#include <stdio.h>

#include "compaction/compact.h"
#include "simulation.h"

#define CENTURY_NS (NS_PER_SEC * 3600 * 24 * 365 * 100)

static void delete_slice(struct sim_disk *disk, struct slice_name name) {
    char path[SLICE_PATH_BYTES];
    slice_file_path(name, path);
    for (size_t i = 0; i < disk->files.len; i++)
        if (streq(disk->files.items[i].path, path))
            sim_disk_remove(disk, i);
}

/* Deletes one slice, or makes one from as many inputs as chance has it. False if neither is due. */
static bool take_step(struct sim_disk *disk, const struct history_policy *policy) {
    AUTO(vec_free) struct slice_levels levels = {};
    AUTO(compaction_job_free) struct compaction_job job = {};
    assert_int_equal(levels_list(&disk->tree, &levels, NULL), 0);
    int64_t now_usec = levels.all.len ? levels.all.items->name.start_usec + DAY_USEC : 0;
    size_t doomed = schedule_expiry(&levels, policy, now_usec, &(int64_t){INT64_MAX});
    schedule_compaction(&levels, policy, now_usec, &job);
    if (doomed != SIZE_MAX && (!job.inputs.len || !one_in(disk->random, 4))) {
        delete_slice(disk, levels.all.items[doomed].name);
        return true;
    }
    if (!job.inputs.len)
        return false;
    if (job.level == LEVEL_SAMPLES && one_in(disk->random, 2))
        job.inputs.len = (size_t)random_in(disk->random, 0, (int64_t)job.inputs.len) + 1;
    struct sim_file file = {.is_synced = true};
    assert_int_equal(compact(&disk->tree, &job, &file.name, &file.bytes, NULL), 0);
    slice_file_path(file.name, file.path);
    vec_push(&disk->files, file);
    return true;
}

char *sim_compact(const struct truth *truth, struct sim_disk *disk) {
    struct history_policy policy = {CENTURY_NS, .is_recording = truth->present_usec != 0};
    AUTO_FREE char *before = oracle_summary(truth, disk);
    char *wrong = NULL;
    for (int level = LEVEL_SAMPLES; !wrong && level < LEVELS; level++) {
        policy.keep_samples_ns = level >= LEVEL_MINUTES ? usec_to_ns(HOUR_USEC) : 0;
        policy.keep_minutes_ns = level >= LEVEL_HOURS ? usec_to_ns(HOUR_USEC) : 0;
        while (!wrong && take_step(disk, &policy)) {
            AUTO_FREE char *after = oracle_summary(truth, disk);
            if (!streq(before, after))
                wrong = xasprintf("compaction has changed\n%s\nto\n%s", before, after);
        }
        if (!wrong && level == LEVEL_SAMPLES)
            wrong = oracle_judge(truth, disk, disk->random, NULL);
    }
    return wrong;
}
