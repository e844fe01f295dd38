#include "record/programs.h"

#include <xxhash.h>

#include "record/sample_processor.h"

#define MAX_YOUNG_PROGRAMS 4096

/* A session forgets the programs that it has not been told of for longest. */
#define RETELL_NS (600 * NS_PER_SEC)

/* The kernel maps a program before its loader, and /proc lists it before its libraries. */
void programs_take_sideband(const struct sideband_message *sideband) {
    const struct sideband_record *record = &sideband->record;
    struct process_program *program = &sideband->process->program;
    if (record->kind == SIDEBAND_EXEC) {
        *program = (struct process_program){.seen_ns = record->time_ns, .exec_ns = record->time_ns};
    } else if (record->kind != SIDEBAND_MAP && sideband->parent) {
        *program = sideband->parent->program;
        /* A daemon's first process may end before it has been told of. */
        program->told =
            record->time_ns - program->seen_ns < 2 * PROGRAM_LEAST_NS ? 0 : program->told;
    } else if (record->kind == SIDEBAND_MAP && !program->address &&
               module_kind_of_path(record->text) == MODULE_FILE) {
        program->address = record->map.start;
        program->seen_ns = program->seen_ns ?: record->time_ns;
    }
}

void programs_take_sample(struct sample_processor *processor, struct process *process,
                          session_mask sessions, const char *cgroup) {
    sessions &= processor->live & ~process->program.told;
    if (!sessions || !process->program.address ||
        processor->programs.young.len >= MAX_YOUNG_PROGRAMS)
        return;
    process->program.told |= sessions;
    process->refs++;
    vec_push(&processor->programs.young, {process, process->execs, sessions, xstrdup(cgroup)});
}

/* A file without a build id is known by its size and modification time. Unlike the rest of its
 * key, those stay the same when a container is made again. */
static uint64_t build_of(const struct modules *modules, uint32_t id) {
    const struct build_id *build_id = image_build_id(modules_image(modules, id));
    if (build_id->size_bytes)
        return XXH3_64bits(build_id->bytes, build_id->size_bytes) | 1;
    const char *at = modules_describe(modules, id).key, *fields[5];
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        fields[i] = at;
        at = strchrnul(at + (*at != 0), '-');
    }
    return XXH3_64bits(fields[2], (size_t)(fields[4] - fields[2])) | 1;
}

/* Returns whether it is done with. */
static bool tell(struct sample_processor *processor, const struct young_program *young,
                 int64_t time_ns) {
    const struct process *process = young->process;
    const struct process_program *program = &process->program;
    int64_t grown_ns = program->seen_ns + (program->exec_ns ? PROGRAM_LEAST_NS : 0);
    if (process->execs != young->execs || !young->sessions ||
        (process->jit.ended_ns && process->jit.ended_ns < grown_ns))
        return true;
    if (time_ns < grown_ns)
        return false;
    const struct mapping *mapping = space_find(process->memory.space, program->address);
    if (mapping && modules_pending(&processor->modules, mapping->module))
        return false;
    if (!mapping || !modules_image(&processor->modules, mapping->module))
        return true;
    mask_foreach(slot, young->sessions)
        recording_note_program(processor->recordings[slot],
                               processor->modules.all.items[mapping->module].text, young->cgroup,
                               build_of(&processor->modules, mapping->module), program->exec_ns);
    return true;
}

static void release(struct sample_processor *processor, struct young_program *young) {
    free(young->cgroup);
    process_unref(processor, young->process);
}

static void forget_told(struct sample_processor *processor, session_mask sessions) {
    struct process *process;
    LIST_FOREACH(process, &processor->processes, link)
        process->program.told &= ~sessions;
}

void programs_tick(struct sample_processor *processor, int64_t time_ns) {
    if (time_ns >= processor->programs.retell_ns &&
        TAKE(processor->programs.retell_ns, time_ns + RETELL_NS))
        forget_told(processor, processor->live);
    __auto_type all = &processor->programs.young;
    size_t kept = 0;
    vec_foreach(young, all) {
        if (tell(processor, young, time_ns))
            release(processor, young);
        else
            all->items[kept++] = *young;
    }
    all->len = kept;
}

void programs_leave(struct sample_processor *processor, session_mask sessions) {
    forget_told(processor, sessions);
    vec_foreach(young, &processor->programs.young) {
        young->sessions &= ~sessions;
        if (!processor->live)
            release(processor, young);
    }
    if (!processor->live)
        vec_free(&processor->programs.young);
}
