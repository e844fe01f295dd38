#include "capture/bpf/heap_program.h"

#include <asm/perf_regs.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "capture/bpf/bpf_source.h"
#include "capture/bpf/heap.skel.h"
#include "capture/bpf/probe_costs.h"

#define SLOTS_BYTES (HEAP_SLOTS * sizeof(struct heap_slot))
#define BATCH_BLOCKS 4096

struct loaded_program {
    struct heap_program shown;
    struct heap_bpf *object;
    struct probe_costs costs;

    /* The reader's. */
    struct bpf_source *bpf;
    struct heap_listener *listener;
    struct stream_program ring;
};

/* Of one CPU's ring. */
struct heap_output {
    int fd;
    struct stack_parts parts[HEAP_SCRATCHES];
    int32_t tids[HEAP_SCRATCHES]; /* whose those are */
};

static struct loaded_program *loaded_of(const struct heap_program *program) {
    return container_of(program, struct loaded_program, shown);
}

/* The ring */

static int attach_ring(struct stream_program *ring, struct cpu_event *cpu_event) {
    const struct loaded_program *self = container_of(ring, struct loaded_program, ring);
    struct heap_output *output = cpu_event->attachment = xnew(struct heap_output, 1);
    output->fd = outputs_open_event(cpu_event);
    return output->fd < 0 ? output->fd
                          : bpf_map_update_elem(bpf_map__fd(self->object->maps.outputs),
                                                &cpu_event->cpu, &output->fd, BPF_ANY);
}

static void detach_ring(struct stream_program *ring, struct cpu_event *cpu_event) {
    const struct loaded_program *self = container_of(ring, struct loaded_program, ring);
    struct heap_output *output = TAKE_PTR(cpu_event->attachment);
    bpf_map_delete_elem(bpf_map__fd(self->object->maps.outputs), &cpu_event->cpu);
    closep(&output->fd);
    for (size_t i = 0; i < HEAP_SCRATCHES; i++) {
        buffer_free(&output->parts[i].bytes);
        buffer_free(&output->parts[i].probed);
    }
    free(output);
}

static void release_ring(struct stream_program *ring, struct stream *stream) {
}

/* Makes the caller the leaf, and names its call rather than the instruction after that. */
static void end_in_caller(struct sample_message *message, struct sample_room *room,
                          enum allocator_call call) {
    struct sample *sample = &message->sample;
#ifdef __x86_64__
    size_t sp_at =
        (size_t)__builtin_popcountll(message->register_mask & ((1 << PERF_REG_X86_SP) - 1));
    if (call == CALL_RETURNING && sample->stack_bytes >= sample->below_bytes + sizeof(uint64_t)) {
        sample->ip = room->registers[sp_at + 1] = load_u64(sample->stack, sample->below_bytes / 8);
        room->registers[sp_at] += sizeof(uint64_t);
        sample->below_bytes += sizeof(uint64_t);
        call = CALL_RETURNED;
    }
#endif
    sample->ip -= call == CALL_RETURNED;
}

static void take_record(struct stream_program *ring, struct cpu_event *cpu_event,
                        size_t size_bytes) {
    struct loaded_program *self = container_of(ring, struct loaded_program, ring);
    struct heap_output *output = cpu_event->attachment;
    struct record_head head;
    if (!outputs_read_head(self->bpf, cpu_event, size_bytes, &head))
        return;
    struct heap_record record = {cpu_event->origin, head.heap.serial, head.heap.address,
                                 head.heap.bytes};
    record.origin.cpu = cpu_event->cpu;
    session_mask sessions = self->listener->sessions(self->listener, &record, head.has_stack);
    if (sessions && !head.has_stack)
        self->listener->take(self->listener, sessions, &record);
    if (!sessions || !head.has_stack || head.heap.scratch >= HEAP_SCRATCHES)
        return;

    struct stack_parts *parts = &output->parts[head.heap.scratch];
    if (TAKE(output->tids[head.heap.scratch], head.tid) != head.tid)
        parts->count = parts->probed_count = 0;
    struct cursor data = outputs_data(cpu_event, size_bytes);
    struct sample_message message = {.max_chain = cpu_event->stream->max_chain};
    struct sample_room room;
    if (head.kind != BPF_RECORD_ALLOCATION) {
        stack_parts_add(parts, data);
    } else if (stack_record_parse(data, parts, STACKS_DWARF, &room, &message)) {
        end_in_caller(&message, &room, head.heap.call);
        outputs_copy_root(self->bpf, head.tid);
        record.message = &message;
        self->listener->take(self->listener, sessions, &record);
    }
}

int heap_program_open(struct heap_program *program, session_mask session, struct error *err) {
    struct loaded_program *self = loaded_of(program);
    struct stream_spec spec = stream_program_heap_spec();
    spec.program = &self->ring;
    return perf_use_stream(self->bpf->perf, spec, NULL, 0, session, err);
}

/* An allocation without its callers would say nothing, so there is always a stack. */
struct stack_limits heap_stack_limits(const struct capture_request *request) {
    struct sampling sampling = request->sampling;
    if (sampling.stacks != STACKS_DWARF)
        sampling = (struct sampling){0, STACKS_DWARF, SAMPLING_STACK_BYTES};
    struct stack_limits limits = stack_limits_of(&sampling);
    if (request->target->restricted)
        limits.bounded_bytes = MIN(limits.bounded_bytes, RESTRICTED_SPAN_BYTES);
    return limits;
}

/* Probes */

static uint32_t cost_ns(const struct probe_costs *costs, const struct allocator_site *site) {
    return site->call == CALL_RETURNED ? costs->return_ns
           : site->is_emulated         ? costs->emulated_ns
                                       : costs->stepped_ns;
}

static int attach_kind(const struct loaded_program *self, struct probe_target target, int file_fd,
                       const site_list *sites, bool at_return, fd_list *fds) {
    AUTO(vec_free) VEC(uint64_t) offsets = {}, cookies = {};
    vec_foreach(site, sites) {
        if ((site->call == CALL_RETURNED) != at_return)
            continue;
        union heap_cookie cookie = {
            .slot = target.slot, .call = site->call, .cost_ns = cost_ns(&self->costs, site)};
        vec_push(&offsets, site->offset);
        vec_push(&cookies, cookie.word);
    }
    struct uprobe_places places = {file_fd, at_return, offsets.len, offsets.items, cookies.items};
    __auto_type programs = &self->object->progs;
    return self->shown.has_links && target.tid == target.pid
               ? uprobes_link(bpf_program__fd(programs->on_link_hit), target.pid, &places, fds)
               : uprobes_open_events(bpf_program__fd(programs->on_event_hit), target.tid, &places,
                                     fds);
}

int heap_program_attach(const struct heap_program *program, struct probe_target target, int file_fd,
                        const site_list *sites, fd_list *fds) {
    const struct loaded_program *self = loaded_of(program);
    return attach_kind(self, target, file_fd, sites, true, fds)
               ?: attach_kind(self, target, file_fd, sites, false, fds);
}

void heap_program_clear(const struct heap_program *program, uint16_t slot) {
    int map_fd = bpf_map__fd(loaded_of(program)->object->maps.heap_blocks);
    AUTO_FREE struct heap_block *blocks = xnew(struct heap_block, BATCH_BLOCKS);
    uint8_t values[BATCH_BLOCKS];
    uint32_t place = 0;
    for (int r = 0, round = 0; r == 0; round++) {
        uint32_t count = BATCH_BLOCKS;
        r = bpf_map_lookup_batch(map_fd, round ? &place : NULL, &place, blocks, values, &count,
                                 NULL);
        for (uint32_t i = 0; (r == 0 || r == -ENOENT) && i < count; i++)
            if (blocks[i].slot == slot)
                bpf_map_delete_elem(map_fd, &blocks[i]);
    }
}

/* Loading */

static int load(struct loaded_program *self) {
    struct heap_bpf *object = self->object = heap_bpf__open();
    if (!object)
        return -errno;
    const struct programs_bpf *others = self->bpf->programs;
    object->rodata->cpu_count = self->bpf->cpu_count;
    bpf_map__set_max_entries(object->maps.outputs, self->bpf->cpu_count);
    bpf_program__set_autoload(object->progs.on_link_hit, self->shown.has_links);
    bpf_program__set_expected_attach_type(object->progs.on_link_hit,
                                          (enum bpf_attach_type)UPROBE_LINK_TYPE);
    int r = bpf_map__reuse_fd(object->maps.roots, bpf_map__fd(others->maps.roots))
                ?: bpf_map__reuse_fd(object->maps.probes, bpf_map__fd(others->maps.probes))
                ?: bpf_map__reuse_fd(object->maps.seen, bpf_map__fd(others->maps.seen))
                   ?: heap_bpf__load(object);
    malloc_trim(0); /* libbpf has read all of the kernel's BTF */
    if (r < 0)
        return r;
    void *slots = mmap(NULL, SLOTS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                       bpf_map__fd(object->maps.heap_slots), 0);
    if (slots == MAP_FAILED)
        return -errno;
    self->shown.slots = slots;
    return 0;
}

int heap_program_load(struct event_source *bpf, struct heap_listener *listener,
                      struct heap_program **ret, struct error *err) {
    struct utsname system;
    uname(&system);
    struct loaded_program *self = xnew(struct loaded_program, 1);
    *self = (struct loaded_program){
        {NULL, uprobes_have_links(), !uprobes_returns_are_safe(system.release)},
        .bpf = container_of(bpf, struct bpf_source, source),
        .listener = listener,
        .ring = {attach_ring, detach_ring, take_record, release_ring},
    };
    int r = load(self);
    if (r < 0)
        error_errno(err, r, "this kernel refuses the BPF program that probes allocators");
    else if ((r = probe_costs_measure(&self->shown, &self->costs)) == -ENOSYS)
        error_set(err, ERROR_UNSUPPORTED, "this kernel was built without CONFIG_UPROBE_EVENTS");
    else if (r < 0)
        error_errno(err, r, "the kernel does not let perfd use uprobes");
    if (r < 0) {
        heap_program_free(&self->shown);
        return r;
    }
    *ret = &self->shown;
    return 0;
}

void heap_program_free(struct heap_program *program) {
    if (!program)
        return;
    if (program->slots)
        munmap(program->slots, SLOTS_BYTES);
    heap_bpf__destroy(loaded_of(program)->object);
    free(loaded_of(program));
}
