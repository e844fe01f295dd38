#include "record/programs.h"

#include "maps/moved_code.h"

#define SAMPLE_TIMEOUT_NS NS_PER_SEC
#define QUERY_TIMEOUT_NS (5 * NS_PER_SEC)

void program_unref(struct program *program) {
    if (!program || --program->refs > 0)
        return;
    if (program->perf_map)
        perf_map_end(program->perf_map, INT64_MAX);
    perf_map_unref(program->perf_map);
    perf_map_unref(program->process.parent);
    free(program);
}

void programs_free(struct programs *programs) {
    vec_foreach(entry, &programs->all)
        program_unref(entry->program);
    table_free(&programs->all);
}

static struct program *find(struct programs *programs, int32_t pid, int64_t time_ns) {
    __auto_type entry = table_put(&programs->all, &pid, NULL);
    if (!entry->program) {
        entry->program = xnew(struct program, 1);
        *entry->program = (struct program){.refs = 1, .process = {pid, time_ns}};
    }
    return entry->program;
}

static void end(struct programs *programs, int32_t pid, int64_t time_ns) {
    __auto_type entry = table_find(&programs->all, &pid);
    if (!entry || entry->program->ended_ns)
        return;
    entry->program->ended_ns = time_ns;
    if (entry->program->perf_map)
        perf_map_end(entry->program->perf_map, time_ns);
}

void programs_forget(struct programs *programs, int32_t pid) {
    __auto_type entry = table_find(&programs->all, &pid);
    if (entry) {
        program_unref(entry->program);
        table_remove(&programs->all, entry);
    }
}

static void unfollow(struct program *program) {
    if (program->perf_map)
        perf_map_end(program->perf_map, INT64_MAX);
    perf_map_unref(TAKE_PTR(program->perf_map));
    program->failure = NULL;
    program->module_serial = 0;
}

static void follow(struct programs *programs, struct program *program, session_mask sessions) {
    sessions &= programs->live;
    mask_foreach(slot, sessions & ~program->sessions) {
        AUTO_CLOSE int dir_fd = recording_open_images(programs->recordings[slot]);
        /* A log whose every link has been deleted cannot be linked again. */
        if (program->perf_map && dir_fd >= 0 && perf_map_link(program->perf_map, dir_fd) == -ENOENT)
            unfollow(program);
        if (program->perf_map)
            continue;
        int r = dir_fd < 0 ? dir_fd
                           : perf_maps_add(programs->perf_maps, &program->process, dir_fd,
                                           &program->perf_map);
        program->module_serial = 0;
        program->failure = r >= 0         ? NULL
                           : r == -EMFILE ? "perfd was following too many maps of generated code"
                                          : "perfd could not store the map";
        if (r >= 0 && program->ended_ns)
            perf_map_end(program->perf_map, program->ended_ns);
    }
    program->sessions |= sessions;
}

static void inherit(struct programs *programs, const struct sideband_record *fork) {
    __auto_type entry = table_find(&programs->all, &fork->fork.parent_pid);
    const struct program *parent = entry ? entry->program : NULL;
    if (!parent || (!parent->perf_map && !parent->process.parent))
        return;
    struct perf_map_process *child = &find(programs, fork->pid, fork->time_ns)->process;
    child->parent = perf_map_ref(parent->perf_map ?: parent->process.parent);
    child->forked_ns = parent->perf_map ? fork->time_ns : parent->process.forked_ns;
    perf_map_awaits(child->parent, child->forked_ns, 0);
}

static bool may_be_generated(const char *path) {
    return module_kind_of_path(path) == MODULE_ANONYMOUS || after_prefix(path, "/memfd:");
}

void programs_apply(struct programs *programs, const struct sideband_record *sideband,
                    bool from_proc, session_mask sessions) {
    bool forks = sideband->kind == SIDEBAND_FORK && sideband->pid == sideband->tid;
    if (forks && from_proc) {
        programs->described = sessions;
        __auto_type entry = table_find(&programs->all, &sideband->pid);
        if (entry && entry->program->ended_ns)
            programs_forget(programs, sideband->pid);
    } else if (forks || sideband->kind == SIDEBAND_EXEC) {
        end(programs, sideband->pid, sideband->time_ns);
        programs_forget(programs, sideband->pid);
        if (forks)
            inherit(programs, sideband);
        else
            find(programs, sideband->pid, sideband->time_ns)->process.exec_ns = sideband->time_ns;
    } else if (sideband->kind == SIDEBAND_EXIT && sideband->tid == 0) {
        end(programs, sideband->pid, sideband->time_ns);
    } else if (sideband->kind == SIDEBAND_MAP && may_be_generated(sideband->text)) {
        struct program *program = find(programs, sideband->pid, sideband->time_ns);
        program->generates = true;
        program->expected |= from_proc ? programs->described : sessions;
        follow(programs, program, program->expected);
    }
}

struct overlay {
    struct perf_maps *perf_maps;
    struct modules *modules;
    int32_t pid;
};

static bool may_be_loaded(void *context, struct mapping *part) {
    struct overlay *overlay = context;
    struct modules *modules = overlay->modules;
    struct load_check *earlier = modules->all.items[part->module].check;
    if (earlier && load_check_state(earlier) == LOAD_ABSENT)
        return false;
    part->module =
        modules_add_copy(modules, overlay->perf_maps, part->module, overlay->pid, part->start);
    return true;
}

void programs_map(struct programs *programs, struct modules *modules,
                  struct task_history *task_history, const struct sideband_record *sideband,
                  bool from_proc, bool lazy) {
    const struct sideband_map *map = &sideband->map;
    struct mapping mapping = {map->start, map->start + map->length, map->offset,
                              modules_add_mapping(modules, sideband, from_proc, lazy)};
    struct mapping_source source = {
        .path = sideband->text,
        .anonymous = modules->all.items[mapping.module].kind == MODULE_ANONYMOUS,
        .shared = map->shared,
        .may_be_loaded = may_be_loaded,
        .context = &(struct overlay){programs->perf_maps, modules, sideband->pid},
    };
    task_history_map_code(task_history, sideband->pid, sideband->time_ns, mapping, &source);
}

void programs_start(struct programs *programs, session_mask sessions) {
    programs->live |= sessions;
    vec_foreach(entry, &programs->all)
        follow(programs, entry->program, entry->program->expected & sessions);
}

struct program *programs_sampled(struct programs *programs, int32_t pid, int64_t time_ns,
                                 session_mask sessions) {
    struct program *program = find(programs, pid, time_ns);
    if (program->generates)
        follow(programs, program, sessions);
    return program;
}

void programs_stop(struct programs *programs, session_mask sessions) {
    programs->live &= ~sessions;
    programs->described &= ~sessions;
    vec_foreach(entry, &programs->all) {
        entry->program->sessions &= ~sessions;
        entry->program->expected &= ~sessions;
        if (!entry->program->sessions)
            unfollow(entry->program);
    }
}

bool program_awaits(const struct program *program, int64_t time_ns) {
    return program->perf_map && perf_map_awaits(program->perf_map, time_ns, SAMPLE_TIMEOUT_NS);
}

bool programs_await(const struct programs *programs, session_mask sessions, int64_t time_ns) {
    bool any = false;
    vec_foreach(entry, &programs->all) {
        const struct program *program = entry->program;
        if (program->perf_map && program->sessions & sessions)
            any |= perf_map_awaits(program->perf_map, time_ns, QUERY_TIMEOUT_NS);
    }
    return any;
}

static uint32_t module_at(struct modules *modules, struct program *program, int64_t time_ns) {
    int64_t epoch_ns = program->perf_map ? perf_map_epoch(program->perf_map, time_ns) : 0;
    const struct live_module *last = &modules->all.items[program->module];
    if (!program->module_serial || last->serial != program->module_serial ||
        last->epoch_ns != epoch_ns) {
        program->module = modules_add_generated(modules, program->process.pid, program->perf_map,
                                                epoch_ns, program->failure);
        program->module_serial = modules->all.items[program->module].serial;
    }
    return program->module;
}

bool programs_place(struct programs *programs, struct modules *modules,
                    const struct program_sample *sample, bool may_wait) {
    uint32_t module = UNWIND_NO_MODULE;
    for (size_t i = 0; i < sample->frame_count; i++) {
        struct unwind_frame *frame = &sample->frames[i];
        if (frame->module == UNWIND_NO_MODULE || !modules_is_generated(modules, frame->module))
            continue;
        if (module == UNWIND_NO_MODULE) {
            follow(programs, sample->program, sample->sessions);
            if (program_awaits(sample->program, sample->time_ns) && may_wait)
                return false;
            module = module_at(modules, sample->program, sample->time_ns);
        }
        *frame =
            (struct unwind_frame){frame->offset + modules->all.items[frame->module].bias, module};
        if (sample->program->perf_map)
            perf_map_note(sample->program->perf_map, frame->offset);
    }
    return true;
}
