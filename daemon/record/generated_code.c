#include "record/generated_code.h"

#include "runtime/jit_dump.h"

#define SAMPLE_TIMEOUT_NS NS_PER_SEC

static void stop_following(struct jit_state *jit) {
    if (jit->map)
        perf_map_end(jit->map, INT64_MAX);
    perf_map_unref(TAKE_PTR(jit->map));
    jit->failure = NULL;
    jit->module_serial = 0;
}

void jit_state_free(struct jit_state *jit) {
    stop_following(jit);
    perf_map_unref(jit->origin.parent);
    free(jit->origin.dump.path);
}

void generated_code_end(struct process *process, int64_t time_ns) {
    if (process->jit.ended_ns)
        return;
    process->jit.ended_ns = time_ns;
    if (process->jit.map)
        perf_map_end(process->jit.map, time_ns);
}

void generated_code_reset(struct process *process, int64_t time_ns) {
    generated_code_end(process, time_ns);
    jit_state_free(&process->jit);
    process->jit = (struct jit_state){.origin = {process->pid, time_ns}};
    process->execs++;
}

/* A session gets a log with the first sample in its code, or else here, since a child may run that
 * code. Most short processes have neither, and so leave no file. */
static void keep_for_children(struct generated_code *code, const struct jit_state *jit,
                              session_mask sessions) {
    mask_foreach(slot, jit->map && jit->has_forked ? sessions & code->live : 0)
        recording_keep_map(code->recordings[slot], jit->map);
}

void generated_code_fork(struct generated_code *code, struct process *process,
                         struct process *parent, int64_t time_ns) {
    generated_code_reset(process, time_ns);
    if (!parent->jit.map && !parent->jit.origin.parent)
        return;
    if (parent->jit.map && !TAKE(parent->jit.has_forked, true))
        keep_for_children(code, &parent->jit, parent->jit.following);
    struct perf_map_process *origin = &process->jit.origin;
    origin->parent = perf_map_ref(parent->jit.map ?: parent->jit.origin.parent);
    origin->forked_ns = parent->jit.map ? time_ns : parent->jit.origin.forked_ns;
    perf_map_awaits(origin->parent, origin->forked_ns, 0);
}

void generated_code_follow(struct generated_code *code, struct process *process,
                           session_mask sessions) {
    struct jit_state *jit = &process->jit;
    mask_foreach(slot, sessions & code->live & ~jit->following) {
        jit->origin.max_bytes = recording_max_map_bytes(code->recordings[slot]);
        if (jit->map) {
            perf_map_raise_limit(jit->map, jit->origin.max_bytes);
        } else {
            int r = perf_maps_start(code->perf_maps, &jit->origin, &jit->map);
            jit->module_serial = 0;
            jit->failure =
                r < 0 ? "perfd was following too many maps of generated code for this user" : NULL;
            if (r >= 0 && jit->ended_ns)
                perf_map_end(jit->map, jit->ended_ns);
        }
        keep_for_children(code, jit, SLOT_MASK(slot));
        jit->following |= SLOT_MASK(slot);
    }
}

/* A forked child may still have its parent's file mapped, beside its own. */
static void announce_dump(struct jit_state *jit, const char *path, uint64_t inode) {
    struct jit_dump_name *dump = &jit->origin.dump;
    if (dump->path && jit_dump_pid(dump->path) == jit->origin.pid &&
        jit_dump_pid(path) != jit->origin.pid)
        return;
    free(dump->path);
    *dump = (struct jit_dump_name){xstrdup(path), inode};
    if (jit->map)
        perf_map_announce_dump(jit->map, dump);
}

void generated_code_map(struct generated_code *code, struct process *process, const char *path,
                        uint64_t inode, session_mask sessions) {
    if (jit_dump_pid(path))
        announce_dump(&process->jit, path, inode);
    else if (module_kind_of_path(path) != MODULE_ANONYMOUS && !after_prefix(path, "/memfd:"))
        return;
    process->jit.generates_code = true;
    process->jit.expected |= sessions;
    generated_code_follow(code, process, process->jit.expected);
}

void generated_code_leave(struct process *process, session_mask sessions) {
    process->jit.following &= ~sessions;
    process->jit.expected &= ~sessions;
    if (!process->jit.following)
        stop_following(&process->jit);
}

bool generated_code_awaits(struct perf_map *map, int64_t time_ns) {
    return map && perf_map_awaits(map, time_ns, SAMPLE_TIMEOUT_NS);
}

static uint32_t module_at(struct modules *modules, int32_t pid, struct jit_state *jit,
                          int64_t time_ns) {
    int64_t epoch_ns = jit->map ? perf_map_epoch(jit->map, time_ns) : 0;
    const struct live_module *last = &modules->all.items[jit->module];
    if (!jit->module_serial || last->serial != jit->module_serial || last->epoch_ns != epoch_ns) {
        jit->module = modules_add_generated(modules, pid, jit->map, epoch_ns, jit->failure);
        jit->module_serial = modules->all.items[jit->module].serial;
    }
    return jit->module;
}

bool generated_code_place(struct generated_code *code, const struct generated_sample *sample,
                          bool may_wait) {
    struct modules *modules = code->modules;
    struct jit_state *jit = sample->earlier ?: &sample->process->jit;
    uint32_t module = UNWIND_NO_MODULE, plain = UNWIND_NO_MODULE;
    for (size_t i = 0; i < sample->frame_count; i++) {
        struct unwind_frame *frame = &sample->frames[i];
        if (frame->module == plain || frame->module == UNWIND_NO_MODULE ||
            !modules_is_generated(modules, frame->module)) {
            plain = frame->module;
            continue;
        }
        if (module == UNWIND_NO_MODULE) {
            if (!sample->earlier)
                generated_code_follow(code, sample->process, sample->sessions);
            if (generated_code_awaits(jit->map, sample->time_ns) && may_wait)
                return false;
            module = module_at(modules, sample->process->pid, jit, sample->time_ns);
        }
        *frame =
            (struct unwind_frame){frame->offset + modules->all.items[frame->module].bias, module};
        if (jit->map)
            perf_map_note(jit->map, frame->offset);
    }
    return true;
}
