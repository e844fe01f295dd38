#include <sys/uio.h>

#include "capture/bpf/bpf_source.h"

struct stack_limits stack_limits_of(const struct sampling *sampling) {
    uint32_t size_bytes = sampling->stacks == STACKS_DWARF ? sampling->stack_size_bytes
                          : sampling->stacks == STACKS_FP  ? UNWIND_FRAME_STACK_BYTES
                                                           : 0;
    return (struct stack_limits){size_bytes < SAMPLING_STACK_BYTES ? size_bytes : STACK_SPAN_BYTES,
                                 size_bytes};
}

#ifdef __x86_64__
#define PT_REGS_CS 17
#define USER32_CS 0x23

/* The place in struct pt_regs of a register that perf events know by this number. */
static size_t saved_register(int number) {
    static const uint8_t places[] = {
        10, 5, 11, 12, 13, 14, 4, 19, 16, [16] = 9, 8, 7, 6, 3, 2, 1, 0};
    return places[number];
}

static bool is_32bit(const __u64 *saved) {
    return (uint16_t)saved[PT_REGS_CS] == USER32_CS;
}
#else
#define PT_REGS_STATE 33
#define STATE_32BIT 0x10

static size_t saved_register(int number) {
    return (size_t)number;
}

static bool is_32bit(const __u64 *saved) {
    return saved[PT_REGS_STATE] & STATE_32BIT;
}
#endif

static void put_registers(const __u64 *saved, enum stack_mode mode, struct sample_room *room,
                          struct sample_message *ret) {
    if (!saved[PT_REGS_PC] || mode == STACKS_NONE)
        return;
    ret->register_mask = (mode == STACKS_FP ? unwind_frame_register_mask
                                            : unwind_register_mask)(unwind_arch_native());
    size_t count = 0;
    for (uint64_t mask = ret->register_mask; mask; mask &= mask - 1)
        room->registers[count++] = saved[saved_register(__builtin_ctzll(mask))];
    ret->sample.registers = room->registers;
    ret->sample.register_abi = is_32bit(saved) ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
}

static void put_chain(uint64_t context, const void *addresses, size_t size_bytes,
                      struct sample_room *room, struct sample *ret) {
    if (!size_bytes)
        return;
    room->chain[ret->chain_length++] = context;
    memcpy(room->chain + ret->chain_length, addresses, size_bytes);
    ret->chain = room->chain;
    ret->chain_length += size_bytes / sizeof(uint64_t);
}

/* A thread that is not running is where its innermost call will return to. */
static void put_leaf_of_call(const __u64 *saved, struct sample_room *room, struct sample *ret) {
    bool in_kernel = ret->chain_length && room->chain[0] == PERF_CONTEXT_KERNEL;
    ret->ip = in_kernel ? --room->chain[1] : saved[PT_REGS_PC];
    ret->mode = in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
}

/* As /proc gives it: the arguments with spaces between them; or if the program has written over
 * their end, the one string that it has put there. */
static const char *put_title(const char *bytes, size_t size_bytes, size_t argument_bytes,
                             struct sample_room *room) {
    bool is_one_string =
        argument_bytes && argument_bytes <= size_bytes && bytes[argument_bytes - 1];
    size_t length = is_one_string ? strnlen(bytes, size_bytes) : MIN(size_bytes, argument_bytes);
    for (size_t i = 0; i < length; i++)
        room->title[i] = (char)(bytes[i] ?: ' ');
    while (length && room->title[length - 1] == ' ')
        length--;
    room->title[length] = '\0';
    return room->title;
}

/* Returns its bytes of the stack, or NULL. */
static const void *open_record(struct cursor *cursor, struct stack_record *ret) {
    const void *start = cursor_take(cursor, sizeof(*ret));
    if (cursor->failed)
        return NULL;
    memcpy(ret, start, sizeof(*ret));
    const void *bytes = cursor_take(cursor, ret->stack_bytes);
    return cursor->failed || ret->stack_offset > RED_ZONE_BYTES + STACK_SPAN_BYTES ? NULL : bytes;
}

/* A page that could not be read has never been written to, or is swapped out. It reads as zeroes,
 * at which the unwinding ends if it needs that page. */
static bool append(struct stack_parts *parts, const struct stack_record *record,
                   const void *bytes) {
    if (record->part == 0)
        parts->count = parts->bytes.len = 0;
    if (record->part != parts->count++ || record->stack_offset < parts->bytes.len) {
        parts->count = 0;
        return false;
    }
    size_t hole_bytes = record->stack_offset - parts->bytes.len;
    memset(buffer_room(&parts->bytes, hole_bytes + 1), 0, hole_bytes);
    parts->bytes.len += hole_bytes;
    buffer_put(&parts->bytes, bytes, record->stack_bytes);
    return true;
}

static void append_probed(struct stack_parts *parts, const struct stack_record *record,
                          const void *bytes) {
    if (record->probed_parts == 0)
        parts->probed_count = parts->probed.len = 0;
    if (record->probed_parts != parts->probed_count ||
        parts->probed.len > (size_t)PROBE_MAX_OUTPUT_BYTES)
        return;
    buffer_put(&parts->probed, bytes, record->stack_bytes);
    parts->probed_count++;
}

void stack_parts_add(struct stack_parts *parts, struct cursor cursor) {
    struct stack_record record;
    const void *bytes = open_record(&cursor, &record);
    if (bytes && record.head.kind == BPF_RECORD_PROBED)
        append_probed(parts, &record, bytes);
    else if (bytes)
        append(parts, &record, bytes);
}

bool stack_record_parse(struct cursor cursor, struct stack_parts *parts, enum stack_mode mode,
                        struct sample_room *room, struct sample_message *ret) {
    struct stack_record record;
    struct sample *sample = &ret->sample;
    const void *stack = open_record(&cursor, &record);
    if (!stack || MAX(record.kernel_bytes, record.user_bytes) > CHAIN_FRAMES * sizeof(uint64_t) ||
        record.title_bytes > TITLE_BYTES)
        return false;
    const void *kernel_chain = cursor_take(&cursor, record.kernel_bytes);
    const void *user_chain = cursor_take(&cursor, record.user_bytes);
    const char *title = (const char *)cursor_take(&cursor, record.title_bytes);
    if (cursor.failed)
        return false;

    put_registers(record.registers, mode, room, ret);
    put_chain(PERF_CONTEXT_KERNEL, kernel_chain, record.kernel_bytes, room, sample);
    if (sample->registers) {
        put_chain(PERF_CONTEXT_USER, user_chain, record.user_bytes, room, sample);
        bool is_whole = !record.part && !record.stack_offset;
        bool is_joined = !is_whole && append(parts, &record, stack);
        sample->stack = is_joined ? parts->bytes.data : stack;
        sample->stack_bytes = is_joined ? parts->bytes.len : is_whole ? record.stack_bytes : 0;
        sample->below_bytes = RED_ZONE_BYTES;
    }
    if (!record.probed_parts || record.probed_parts == parts->probed_count) {
        ret->probe_id = record.probe_id;
        ret->probed = parts->probed.data;
        ret->probed_bytes = record.probed_parts ? (uint32_t)parts->probed.len : 0;
        ret->is_probe_cut = record.is_probe_cut;
    }
    parts->count = parts->probed_count = 0;
    sample->cgroup = record.head.cgroup;
    ret->title = put_title(title, record.title_bytes, record.argument_bytes, room);
    if (record.head.kind != BPF_RECORD_SAMPLE) {
        put_leaf_of_call(record.registers, room, sample);
        return true;
    }
    sample->ip = record.head.sample.ip;
    sample->mode = (int64_t)sample->ip < 0 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    return true;
}

struct sleeper_record {
    struct sleeper sleeper;
    uint64_t chain[SLEEPER_CHAIN_FRAMES];
    struct probe probe; /* left out if there is none */
};

static bool fetch_sleeper(int link_fd, struct buffer *scratch, struct sleeper_record *ret) {
    scratch->len = 0;
    if (iterator_read(link_fd, scratch) < 0 ||
        (scratch->len != sizeof(*ret) && scratch->len != offsetof(struct sleeper_record, probe)))
        return false;
    ret->probe.id = 0;
    memcpy(ret, scratch->data, scratch->len);
    return true;
}

static bool read_for_probe(void *tid, uint64_t address, void *out, size_t size_bytes) {
    struct iovec ours = {out, size_bytes}, theirs = {(void *)address, size_bytes};
    return process_vm_readv(*(const int32_t *)tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size_bytes;
}

/* The code of a thread that sleeps stays, so its names can wait for the runtime's reader. */
static void run_probe(const struct sleeper_record *record, int32_t tid, struct outside_stack *ret) {
    struct probe_thread thread = {record->sleeper.thread_pointer, record->sleeper.registers,
                                  read_for_probe, &tid, .has_seen_all = true};
    ret->message.is_probe_cut = !probe_run(&record->probe, &thread, &ret->probed);
    ret->message.probe_id = record->probe.id;
    ret->message.probed = ret->probed.data;
    ret->message.probed_bytes = (uint32_t)ret->probed.len;
}

static void copy_sleeper(const struct sleeper_record *record, int32_t tid,
                         struct outside_stack *ret) {
    const struct sleeper *sleeper = &record->sleeper;
    struct sample_room *room = (struct sample_room *)buffer_room(&ret->words, sizeof(*room));
    struct sample *sample = &ret->message.sample;
    size_t frames = 0;
    while (frames < SLEEPER_CHAIN_FRAMES && record->chain[frames])
        frames++;
    ret->message.max_chain = UNWIND_MAX_FRAMES;
    put_registers(sleeper->registers, STACKS_DWARF, room, &ret->message);
    put_chain(PERF_CONTEXT_KERNEL, record->chain, frames * sizeof(uint64_t), room, sample);
    put_leaf_of_call(sleeper->registers, room, sample);
    if (!sample->registers)
        return;
    uint64_t sp = sleeper->registers[PT_REGS_SP];
    memory_read(tid, sp, sleeper->stack_end ? sleeper->stack_end - sp : SAMPLING_STACK_BYTES,
                &ret->stack);
    sample->stack = ret->stack.data;
    sample->stack_bytes = ret->stack.len;
    if (record->probe.id)
        run_probe(record, tid, ret);
    memory_read(tid, sleeper->title_address, MIN(sleeper->title_bytes, TITLE_BYTES), &ret->text);
    ret->message.title =
        put_title((const char *)ret->text.data, ret->text.len, sleeper->argument_bytes, room);
}

struct thread_reading sleeper_read(int program_fd, const struct stack_request *request,
                                   struct outside_stack *ret) {
    union bpf_iter_link_info which = {.task.tid = (uint32_t)request->tid};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    AUTO_CLOSE int link_fd = bpf_link_create(program_fd, 0, BPF_TRACE_ITER, &options);
    struct sleeper_record before, after;
    if (link_fd < 0 || !fetch_sleeper(link_fd, &ret->text, &before))
        return (struct thread_reading){};
    if (before.sleeper.is_on_cpu || before.sleeper.switches != request->switches)
        return (struct thread_reading){.is_running = true};
    copy_sleeper(&before, request->tid, ret);
    bool has_run = !fetch_sleeper(link_fd, &ret->text, &after) || after.sleeper.is_on_cpu ||
                   after.sleeper.switches != request->switches;
    return (struct thread_reading){has_run, !has_run};
}
