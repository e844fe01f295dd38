#include "record/other_stacks.h"

#include "base/clock.h"

/* A thread that went unsampled for longer may have been anywhere meanwhile. */
#define GAP_MAX_NS (100 * NS_PER_MSEC)

/* A visit that goes on may be many short ones, from several callers. Samples wait for this many
 * reads, so that those are likely to disagree. */
#define READS_WANTED 4

void visit_unref(struct stack_visit *visit) {
    if (!visit || --visit->refs)
        return;
    vec_free(&visit->read);
    vec_free(&visit->confirmed);
    free(visit);
}

void other_stacks_free(struct other_stacks *stacks) {
    vec_foreach(entry, &stacks->visits)
        visit_unref(entry->visit);
    table_free(&stacks->visits);
}

static bool varies(const struct other_stacks *stacks, const struct stack_visit *visit) {
    const struct known_place *place = &stacks->places[visit->signature % REMEMBERED_PLACES];
    return place->signature == visit->signature && place->varies;
}

static void confirm(struct other_stacks *stacks, struct stack_visit *visit) {
    struct known_place *place = &stacks->places[visit->signature % REMEMBERED_PLACES];
    uint64_t hash = 0;
    vec_foreach(frame, &visit->read)
        hash = hash_mix(hash_mix(hash, frame->module), frame->offset);
    if (place->signature != visit->signature)
        *place = (struct known_place){visit->signature, hash};
    place->varies |= place->frames_hash != hash || visit->read.len == 0;
    vec_free(&visit->confirmed);
    visit->confirmed = TAKE(visit->read, (frame_list){});
    visit->confirmed_ns = TAKE(visit->read_ns, 0);
    visit->confirmations++;
    stacks->has_updates = true;
}

static void end_visit(struct other_stacks *stacks, int32_t tid) {
    __auto_type entry = table_find(&stacks->visits, &tid);
    entry->visit->ended = true;
    visit_unref(entry->visit);
    table_remove(&stacks->visits, entry);
}

struct stack_visit *other_stacks_note(struct other_stacks *stacks, int32_t tid, int64_t time_ns,
                                      uint64_t signature) {
    __auto_type entry = stacks->visits.len ? table_find(&stacks->visits, &tid) : NULL;
    struct stack_visit *visit = entry ? entry->visit : NULL;
    if (visit && time_ns < visit->last_ns)
        return NULL; /* it had to wait for something else */
    if (visit && (visit->signature != signature || time_ns - visit->last_ns > GAP_MAX_NS)) {
        end_visit(stacks, tid);
        visit = NULL;
    }
    if (!signature)
        return NULL;
    if (!visit) {
        visit = table_put(&stacks->visits, &tid, NULL)->visit = xnew(struct stack_visit, 1);
        *visit = (struct stack_visit){.refs = 1, .signature = signature};
    }
    visit->last_ns = time_ns;
    visit->sample_count++;
    if (visit->read_ns && time_ns > visit->read_ns)
        confirm(stacks, visit);
    return visit;
}

void other_stacks_expire(struct other_stacks *stacks, int64_t time_ns) {
    for (size_t i = stacks->visits.len; i-- > 0;)
        if (time_ns - stacks->visits.items[i].visit->last_ns > GAP_MAX_NS)
            end_visit(stacks, stacks->visits.items[i].key);
}

/* Most visits are over after one sample. */
bool visit_wants_read(const struct other_stacks *stacks, const struct stack_visit *visit) {
    return visit->sample_count > 1 && !visit->read_ns && !varies(stacks, visit);
}

void visit_add_read(struct stack_visit *visit, int64_t read_ns, const struct unwind_frame *frames,
                    size_t count) {
    visit->read_ns = read_ns;
    for (size_t i = 0; i < count; i++)
        vec_push(&visit->read, frames[i]);
}

bool visit_awaits(const struct other_stacks *stacks, const struct stack_visit *visit,
                  int64_t time_ns) {
    return !visit->ended && time_ns > stacks->due_ns && !varies(stacks, visit) &&
           (visit->confirmations < READS_WANTED || time_ns > visit->confirmed_ns);
}

const frame_list *visit_frames(const struct other_stacks *stacks, const struct stack_visit *visit) {
    return visit->confirmed.len && !varies(stacks, visit) ? &visit->confirmed : NULL;
}
