/* Writes a record with the registers, call chains, title and stack of the running task.
 *
 * Only the part of the stack that is in use is copied. That goes page by page, since a page that
 * the task has never touched cannot be read here. A stack with such a hole, or one too long for a
 * record, is sent in several. */
#pragma once

#include "drains.h"
#include "probes.h"

#define PAGE_BYTES 4096
#define REPLACED_RETURNS 3
#define CHAIN_BYTES (CHAIN_FRAMES * sizeof(__u64))
#define RECORD_DATA_BYTES (STACK_PART_BYTES + 2 * CHAIN_BYTES + TITLE_BYTES)

/* Where Go keeps the running goroutine, which begins with the bounds of its stack. */
#ifdef __TARGET_ARCH_x86
#define PT_REGS_GOROUTINE 1
#define THREAD_POINTER thread.fsbase
#else
#define PT_REGS_GOROUTINE 28
#define THREAD_POINTER thread.uw.tp_value
#endif

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __type(key, __u32);
    __type(value, __u32);
} outputs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, KERNEL_ROOT_SLOTS);
    __type(key, __u32);
    __type(value, struct kernel_root);
} roots SEC(".maps");

struct scratch {
    __u64 start, next, end; /* of the stack that is being copied */
    __u64 replaced;         /* the innermost struct return_instance, or 0 */
    __u32 output, left_bytes;
    __u32 has_failed;
    __u32 kernel_bytes; /* of `kernel_chain`, which the caller fills */
    __u64 kernel_chain[CHAIN_FRAMES];
    struct probe_machine machine;
    struct stack_record record;
    __u8 data[RECORD_DATA_BYTES];
};

/* One for each use that another can interrupt. */
enum {
    SCRATCH_SAMPLE,
    SCRATCH_WAKER,
    SCRATCH_WAIT,
    SCRATCH_FAULT,
    SCRATCHES
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCHES);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

static __always_inline struct scratch *scratch_for(__u32 use) {
    return bpf_map_lookup_elem(&scratches, &use);
}

static __always_inline long send(void *context, __u32 output, void *record, __u64 size_bytes) {
    return bpf_perf_event_output(context, &outputs, output * cpu_count + bpf_get_smp_processor_id(),
                                 record, size_bytes);
}

static __always_inline void fill_head(struct record_head *head, enum bpf_record_kind kind,
                                      struct task_struct *task, __u64 time_ns) {
    head->kind = kind;
    head->has_stack = false;
    head->is_member = true;
    head->cpu = task->thread_info.cpu;
    head->pid = task->tgid;
    head->tid = task->pid;
    head->cgroup = cgroup_of(task);
    head->time_ns = time_ns;
}

static __always_inline __u32 chain_bytes(long result) {
    return result > 0 ? (__u32)result : 0;
}

/* False for a task that has no user side, or no longer. */
static __always_inline bool read_registers(struct task_struct *task, __u64 *registers) {
    bool has_any = task->mm && !(task->flags & PF_KTHREAD);
    const void *saved = has_any ? (const void *)bpf_task_pt_regs(task) : NULL;
    if (has_any)
        bpf_probe_read_kernel(registers, PT_REGS_WORDS * sizeof(__u64), saved);
    else
        registers[PT_REGS_PC] = 0;
    return registers[PT_REGS_PC] != 0;
}

static __always_inline bool may_end_at(__u64 sp, __u64 end) {
    return end - sp <= STACK_SPAN_BYTES;
}

/* The C libraries put a thread's own data just above its stack. Returns 0 if the task is on neither
 * that stack nor its process's first. */
static __always_inline __u64 thread_stack_end(struct task_struct *task, __u64 sp) {
    __u64 first = task->mm->start_stack + sizeof(__u64), own = task->THREAD_POINTER;
    if (may_end_at(sp, first))
        return first;
    return task->pid != task->tgid && may_end_at(sp, own) ? own : 0;
}

static __always_inline __u64 goroutine_stack_end(const __u64 *registers) {
    __u64 bounds[2] = {}, address = registers[PT_REGS_GOROUTINE], sp = registers[PT_REGS_SP];
    /* Go allocates both from its heap. Anything far away is not worth a fault. */
    if ((address ^ sp) >> 36 || bpf_probe_read_user(bounds, sizeof(bounds), (void *)address))
        return 0;
    __u64 size_bytes = bounds[1] - bounds[0];
    bool is_stack = sp - bounds[0] < size_bytes && !(size_bytes & (size_bytes - 1));
    return is_stack && may_end_at(sp, bounds[1]) ? bounds[1] : 0;
}

/* Nothing beyond the return into the thread's outermost function is needed, if that is still where
 * the daemon last found it. */
static __always_inline __u64 cut_at_root(struct task_struct *task, __u64 sp, __u64 end) {
    __u32 slot = (__u32)task->pid % KERNEL_ROOT_SLOTS;
    const struct kernel_root *root = bpf_map_lookup_elem(&roots, &slot);
    __u64 word, address = root ? root->address : 0;
    if (!root || address < sp || address >= end ||
        bpf_probe_read_user(&word, sizeof(word), (void *)address) || word != root->word)
        return end;
    return address + sizeof(word);
}

struct copy {
    void *context;
    struct scratch *scratch;
};

static __always_inline void send_record(void *context, struct scratch *scratch, __u64 data_bytes) {
    OPAQUE(data_bytes);
    if (data_bytes > RECORD_DATA_BYTES)
        return;
    scratch->record.data_bytes = (__u32)data_bytes;
    scratch->has_failed =
        send(context, scratch->output, &scratch->record, sizeof(scratch->record) + data_bytes) != 0;
    note_written(scratch->output, (__u32)(sizeof(scratch->record) + data_bytes));
}

/* A uretprobe puts the address of the kernel's trampoline in place of a return address, and the
 * stack would end there. Only on x86 is it known where that is. */
static __always_inline void restore_returns(struct scratch *scratch) {
#ifdef __TARGET_ARCH_x86
    const struct return_instance *instance = (const void *)scratch->replaced;
    if (!bpf_core_type_exists(struct return_instance))
        return;
    for (int i = 0; instance && i < REPLACED_RETURNS; i++) {
        __u64 at = BPF_CORE_READ(instance, stack) - scratch->start - scratch->record.stack_offset;
        OPAQUE(at);
        if (at <= STACK_PART_BYTES - sizeof(__u64))
            bpf_core_read(scratch->data + at, sizeof(__u64), &instance->orig_ret_vaddr);
        instance = BPF_CORE_READ(instance, next);
    }
#endif
}

static long copy_page(__u32 index, struct copy *copy) {
    struct scratch *scratch = copy->scratch;
    struct stack_record *record = &scratch->record;
    __u64 address = scratch->next, used_bytes = record->stack_bytes, byte;
    __u64 size_bytes = MIN(PAGE_BYTES - address % PAGE_BYTES, scratch->end - address);
    if (address >= scratch->end || size_bytes > scratch->left_bytes)
        return 1;
    scratch->next = address + size_bytes;
    bool follows = scratch->start + record->stack_offset + used_bytes == address;
    if (!follows && bpf_probe_read_user(&byte, 1, (void *)address))
        return 0;
    if (used_bytes && (!follows || used_bytes > STACK_PART_BYTES - PAGE_BYTES)) {
        __u8 kind = record->head.kind;
        record->head.kind = BPF_RECORD_PART;
        restore_returns(scratch);
        send_record(copy->context, scratch, used_bytes);
        if (scratch->has_failed)
            return 1;
        record->head.kind = kind;
        record->part++;
        record->stack_bytes = 0;
        used_bytes = 0;
    }
    if (!used_bytes)
        record->stack_offset = (__u32)(address - scratch->start);
    OPAQUE(used_bytes);
    OPAQUE(size_bytes);
    if (used_bytes <= STACK_PART_BYTES - PAGE_BYTES && size_bytes <= PAGE_BYTES &&
        !bpf_probe_read_user(scratch->data + used_bytes, size_bytes, (void *)address)) {
        record->stack_bytes = (__u32)(used_bytes + size_bytes);
        scratch->left_bytes -= size_bytes;
    }
    return 0;
}

static __always_inline void copy_stack(void *context, struct scratch *scratch,
                                       struct task_struct *task, struct stack_limits limits) {
    __u64 sp = scratch->record.registers[PT_REGS_SP];
    __u64 end = goroutine_stack_end(scratch->record.registers) ?: thread_stack_end(task, sp);
    end = end ? MIN(end, sp + limits.bounded_bytes) : sp + limits.unbounded_bytes;
    scratch->start = scratch->next = sp - RED_ZONE_BYTES;
    scratch->end = cut_at_root(task, sp, end);
    scratch->left_bytes = STACK_COPY_BYTES;
    struct copy copy = {context, scratch};
    scratch->replaced = 0;
    if (bpf_core_field_exists(task->utask) && task->utask)
        scratch->replaced = (__u64)BPF_CORE_READ(task, utask, return_instances);
    bpf_loop(STACK_SPAN_BYTES / PAGE_BYTES + 2, copy_page, &copy, 0);
    restore_returns(scratch);
}

struct probing {
    void *context;
    struct scratch *scratch;
    const struct probe *probe;
};

static __always_inline void send_probed(void *context, struct scratch *scratch) {
    struct stack_record *record = &scratch->record;
    __u8 kind = record->head.kind;
    record->head.kind = BPF_RECORD_PROBED;
    record->stack_bytes = (__u32)scratch->machine.output_bytes;
    send_record(context, scratch, scratch->machine.output_bytes);
    record->head.kind = kind;
    record->probed_parts++;
    record->stack_bytes = 0;
    scratch->machine.output_bytes = 0;
}

static long take_step(__u32 index, struct probing *probing) {
    struct scratch *scratch = probing->scratch;
    if (scratch->machine.output_bytes > PROBE_OUTPUT_ROOM) {
        send_probed(probing->context, scratch);
        if (scratch->has_failed ||
            scratch->record.probed_parts >= PROBE_MAX_OUTPUT_BYTES / STACK_PART_BYTES)
            return 1;
    }
    if (probe_step(probing->probe, &scratch->machine, scratch->data, scratch->record.registers))
        return 0;
    scratch->record.is_probe_cut = false;
    return 1;
}

static __always_inline void run_probe(void *context, struct scratch *scratch,
                                      struct task_struct *task) {
    const struct probe *probe = probe_of(task);
    if (!probe)
        return;
    __builtin_memset(&scratch->machine, 0, sizeof(scratch->machine));
    scratch->machine.registers[PROBE_THREAD_POINTER] = task->THREAD_POINTER;
    scratch->record.probe_id = probe->id;
    scratch->record.is_probe_cut = true;
    struct probing probing = {context, scratch, probe};
    bpf_loop(PROBE_MAX_STEPS, take_step, &probing, 0);
    if (scratch->machine.output_bytes && !scratch->has_failed)
        send_probed(context, scratch);
}

/* A title that is longer than the arguments goes on where the environment was. */
static __always_inline __u32 title_bytes(const struct mm_struct *mm) {
    return (__u32)MIN(mm->env_end - mm->arg_start, TITLE_BYTES);
}

static __always_inline __u32 argument_bytes(const struct mm_struct *mm) {
    return (__u32)MIN(mm->arg_end - mm->arg_start, TITLE_BYTES + 1);
}

/* The caller has filled in the record's head, and the kernel's chain. */
static __always_inline void send_with_stack(void *context, struct scratch *scratch, __u32 output,
                                            struct stack_limits limits) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct stack_record *record = &scratch->record;
    record->head.has_stack = true;
    record->part = record->stack_offset = record->stack_bytes = 0;
    record->kernel_bytes = record->user_bytes = record->title_bytes = 0;
    scratch->output = output;
    scratch->has_failed = false;
    bool has_user = read_registers(task, record->registers);
    record->probe_id = record->probed_parts = record->is_probe_cut = 0;
    if (has_user && limits.bounded_bytes)
        run_probe(context, scratch, task);
    if (has_user && limits.bounded_bytes && !scratch->has_failed)
        copy_stack(context, scratch, task, limits);

    __u64 at = record->stack_bytes, size_bytes = scratch->kernel_bytes;
    OPAQUE(at);
    OPAQUE(size_bytes);
    if (scratch->has_failed || at > STACK_PART_BYTES || size_bytes > CHAIN_BYTES)
        return;
    bpf_probe_read_kernel(scratch->data + at, size_bytes, scratch->kernel_chain);
    record->kernel_bytes = (__u32)size_bytes;
    at += size_bytes;
    if (has_user && limits.bounded_bytes)
        record->user_bytes =
            chain_bytes(bpf_get_stack(context, scratch->data + at, CHAIN_BYTES, BPF_F_USER_STACK));

    at += READ_ONCE(record->user_bytes);
    size_bytes = has_user ? title_bytes(task->mm) : 0;
    OPAQUE(at);
    OPAQUE(size_bytes);
    if (size_bytes <= TITLE_BYTES && at <= RECORD_DATA_BYTES - TITLE_BYTES && has_user &&
        !bpf_probe_read_user(scratch->data + at, size_bytes, (void *)task->mm->arg_start)) {
        record->title_bytes = (__u32)size_bytes;
        record->argument_bytes = argument_bytes(task->mm);
    }
    send_record(context, scratch, at + READ_ONCE(record->title_bytes));
}
