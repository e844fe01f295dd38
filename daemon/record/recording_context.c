#include "record/recording_context.h"

#include <signal.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "record/recording_internal.h"

/* Of those that wait for a flush. */
#define MAX_READINGS 4096

#define NOTE_INTERVAL_NS (NS_PER_SEC / 2)

/* After this a SIGKILL is stored with what is known. */
#define MAX_HOLD_NS (5 * NS_PER_SEC)

void running_programs_free(struct running_programs *programs) {
    vec_foreach(program, &programs->all) {
        free(program->path);
        free(program->cgroup);
        free(program->container);
    }
    vec_free(&programs->all);
}

void recording_free_context(struct recording *recording) {
    struct recording_context *context = &recording->context;
    vec_foreach(cgroup, &context->cgroups)
        free(cgroup->path);
    vec_free(&context->cgroups);
    vec_foreach(reading, &context->readings)
        free((char *)reading->cgroup);
    vec_free(&context->readings);
    vec_foreach(held, &context->kills)
        free((char *)held->death.cgroup);
    vec_free(&context->kills);
    running_programs_free(&context->programs);
    oom_readings_free(&context->ooms);
}

/* A busy cgroup keeps its place, so that its counters are followed without a break. */
static struct sampled_cgroup *place_for(struct recording_context *context, const char *path,
                                        uint64_t hash, int64_t time_ns) {
    struct sampled_cgroup *oldest = NULL;
    vec_foreach(cgroup, &context->cgroups) {
        if (cgroup->hash == hash)
            return cgroup;
        if (!oldest || cgroup->sampled_ns < oldest->sampled_ns)
            oldest = cgroup;
    }
    if (context->cgroups.len < RECORDING_MAX_CGROUPS)
        oldest = vec_push(&context->cgroups, {});
    else if (!oldest || time_ns - oldest->sampled_ns < 4 * NOTE_INTERVAL_NS)
        return NULL;
    free(TAKE(*oldest, ((struct sampled_cgroup){hash, xstrdup(path)})).path);
    return oldest;
}

void recording_note_cgroup(struct recording *recording, const char *cgroup, int64_t time_ns) {
    struct recording_context *context = &recording->context;
    uint64_t hash = XXH3_64bits(cgroup, strlen(cgroup));
    struct noted_cgroup *noted = &context->noted[hash % ARRAY_LEN(context->noted)];
    if (likely(noted->hash == hash && time_ns - noted->time_ns < NOTE_INTERVAL_NS))
        return;
    *noted = (struct noted_cgroup){hash, time_ns};
    pthread_mutex_lock(&recording->lock);
    struct sampled_cgroup *place = place_for(context, cgroup, hash, time_ns);
    if (place)
        place->sampled_ns = time_ns;
    pthread_mutex_unlock(&recording->lock);
}

void recording_each_cgroup(struct recording *recording, int64_t now_ns,
                           void (*visit)(void *context, const char *cgroup, int64_t sampled_ns),
                           void *context) {
    pthread_mutex_lock(&recording->lock);
    vec_foreach(cgroup, &recording->context.cgroups) {
        if (now_ns - cgroup->sampled_ns < CGROUP_RECENT_NS)
            visit(context, cgroup->path, cgroup->sampled_ns);
    }
    pthread_mutex_unlock(&recording->lock);
}

void recording_note_program(struct recording *recording, const char *path, const char *cgroup,
                            uint64_t build, int64_t exec_ns) {
    struct running_programs *programs = &recording->context.programs;
    struct container_names names;
    container_cache_find(recording->containers, cgroup, &names);
    pthread_mutex_lock(&recording->lock);
    bool is_new = programs->all.len < RECORDING_MAX_PROGRAMS;
    vec_foreach(known, &programs->all)
        is_new &=
            known->build != build || !streq(known->path, path) || !streq(known->cgroup, cgroup);
    if (is_new)
        vec_push(&programs->all,
                 {xstrdup(path), xstrdup(cgroup), xstrdup(names.container.text), build, exec_ns});
    pthread_mutex_unlock(&recording->lock);
}

struct running_programs recording_take_programs(struct recording *recording) {
    pthread_mutex_lock(&recording->lock);
    struct running_programs programs =
        TAKE(recording->context.programs, (struct running_programs){});
    pthread_mutex_unlock(&recording->lock);
    return programs;
}

void recording_add_reading(struct recording *recording, const struct context_reading *reading) {
    pthread_mutex_lock(&recording->lock);
    if (recording->context.readings.len < MAX_READINGS)
        vec_push(&recording->context.readings, *reading)->cgroup = xstrdup(reading->cgroup);
    pthread_mutex_unlock(&recording->lock);
}

void recording_store_readings(struct recording *recording, int64_t until_ns) {
    __auto_type readings = &recording->context.readings;
    size_t kept = 0;
    pthread_mutex_lock(&recording->lock);
    vec_foreach(reading, readings) {
        struct context_reading stored = *reading;
        if (stored.until_usec * NS_PER_USEC > until_ns) {
            readings->items[kept++] = stored;
            continue;
        }
        int64_t last_ns = reading_last_usec(&stored) * NS_PER_USEC;
        stored.since_usec = recording_usec(recording, stored.since_usec * NS_PER_USEC);
        stored.until_usec = recording_within_slice(recording, last_ns) + 1;
        /* One from long before the slice is of a gap. */
        if (stored.until_usec - recording_usec(recording, last_ns) < USEC_PER_SEC &&
            stored.since_usec < stored.until_usec)
            slice_writer_reading(recording->writer, &stored);
        free((char *)stored.cgroup);
    }
    readings->len = kept;
    pthread_mutex_unlock(&recording->lock);
}

static void store_death(struct recording *recording, const struct death_message *message,
                        int64_t time_ns, bool is_oom_kill) {
    if (!recording->writer)
        return;
    char spare[COMM_BYTES];
    struct container_names names;
    container_cache_find(recording->containers, message->cgroup, &names);
    struct death death = {
        .time_usec = recording_within_slice(recording, time_ns),
        .task = {message->pid, message->pid, recording_usec(recording, message->thread.since_ns),
                 task_history_comm(&message->thread, message->pid, spare), message->cgroup,
                 .owner = {message->has_uid, message->uid, names.container.text, names.pod.text}},
        .signal = WIFSIGNALED(message->status) ? WTERMSIG(message->status) : 0,
        .exit_code = WIFEXITED(message->status) ? WEXITSTATUS(message->status) : 0,
        .is_oom_kill = is_oom_kill,
    };
    slice_writer_death(recording->writer, &death);
}

void recording_add_size(struct recording *recording, const struct size_message *message,
                        int64_t time_ns) {
    if (!recording->writer)
        return;
    char spare[COMM_BYTES];
    struct container_names names;
    container_cache_find(recording->containers, message->cgroup, &names);
    struct task task = {
        message->pid,
        message->pid,
        recording_usec(recording, message->thread.since_ns),
        task_history_comm(&message->thread, message->pid, spare),
        message->cgroup,
        .owner = {message->has_uid, message->uid, names.container.text, names.pod.text}};
    struct process_size size = message->size;
    size.time_usec = recording_within_slice(recording, time_ns);
    slice_writer_size(recording->writer, &task, &size);
}

void recording_add_death(struct recording *recording, const struct death_message *death,
                         int64_t time_ns) {
    struct recording_context *context = &recording->context;
    if (!death_limits_admit(&context->limits, death, time_ns))
        return;
    if (!WIFSIGNALED(death->status) || WTERMSIG(death->status) != SIGKILL) {
        store_death(recording, death, time_ns, false);
        return;
    }
    vec_push(&context->kills, {time_ns, *death})->death.cgroup = xstrdup(death->cgroup);
    context->holds_kills = true;
}

void recording_add_oom_reading(struct recording *recording, const struct oom_reading *reading) {
    pthread_mutex_lock(&recording->lock);
    oom_readings_add(&recording->context.ooms, reading);
    pthread_mutex_unlock(&recording->lock);
}

bool recording_holds_kills(struct recording *recording) {
    return recording->context.holds_kills;
}

void recording_ooms_were_read(struct recording *recording, int64_t time_ns) {
    recording->context.ooms_read_ns = time_ns;
}

void recording_store_kills(struct recording *recording, int64_t now_ns) {
    struct recording_context *context = &recording->context;
    int64_t until_ns = MAX(context->ooms_read_ns, now_ns - MAX_HOLD_NS);
    size_t kept = 0;
    vec_foreach(held, &context->kills) {
        if (held->time_ns > until_ns) {
            context->kills.items[kept++] = *held;
            continue;
        }
        pthread_mutex_lock(&recording->lock);
        bool is_oom_kill = oom_readings_claim(&context->ooms, held->death.cgroup, held->time_ns);
        pthread_mutex_unlock(&recording->lock);
        store_death(recording, &held->death, held->time_ns, is_oom_kill);
        free((char *)held->death.cgroup);
    }
    context->kills.len = kept;
    context->holds_kills = kept > 0;
}
