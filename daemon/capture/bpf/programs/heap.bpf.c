/* Samples a process's allocations, and tells when a sampled one is freed. It is an object of its
 * own, so that it is loaded only for --heap, and a kernel that refuses it keeps the others.
 *
 * The entry of an allocator function notes the size, and its return decides on the sample. By then
 * the return address that a uretprobe had replaced is back in its place. */
#include "stacks.h"
/* After the types that it uses. */
#include "heap_abi.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

#ifdef __TARGET_ARCH_x86
#define ARGUMENT(registers, n) (registers)[14 - (n)]
#define RESULT(registers) (registers)[10]
#define CALL_BYTES 8
#else
#define ARGUMENT(registers, n) (registers)[n]
#define RESULT(registers) (registers)[0]
#define CALL_BYTES 0
#endif

/* An exception or a longjmp can leave a call that never returns. So a call is taken to be inside
 * another only within these limits. */
#define NESTED_STACK_BYTES 16384
#define NESTED_CALLS 8

/* No allocation of more can succeed. */
#define MOST_BYTES (1ULL << 56)

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, HEAP_SLOTS);
    __type(key, __u32);
    __type(value, struct heap_slot);
} heap_slots SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, HEAP_MAX_BLOCKS);
    __type(key, struct heap_block);
    __type(value, __u8);
} heap_blocks SEC(".maps");

/* A thread's outermost call of the allocator. */
struct open_call {
    __u64 sp; /* at its entry; 0 if there is none */
    __u64 size_bytes, first_argument;
    __u64 queued_ns; /* the thread's own total, by then */
    __u32 serial;
    __u16 call, nested;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct open_call);
} open_calls SEC(".maps");

_Static_assert(HEAP_SCRATCHES <= SCRATCHES, "each has an entry in this object's own map");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64[HEAP_SCRATCHES]);
} busy_scratches SEC(".maps");

struct hit {
    __u64 *registers;
    struct task_struct *task;
    struct heap_slot *slot;
    union heap_cookie cookie;
};

static __always_inline void release(const struct hit *hit, __u64 address) {
    struct heap_block block = {address, hit->cookie.slot};
    /* Looking takes no lock. */
    if (!bpf_map_lookup_elem(&heap_blocks, &block) || bpf_map_delete_elem(&heap_blocks, &block))
        return;
    __sync_fetch_and_add(&hit->slot->blocks, -1);
    struct record_head head = {};
    fill_head(&head, BPF_RECORD_FREE, hit->task, bpf_ktime_get_ns());
    head.heap.address = address;
    head.heap.serial = hit->slot->serial;
    send(hit->registers, 0, &head, sizeof(head));
}

static __always_inline bool send_allocation(const struct hit *hit, __u64 address, __u64 bytes,
                                            __u64 now_ns) {
    __u32 zero = 0, index = HEAP_SCRATCHES;
    __u64 *busy = bpf_map_lookup_elem(&busy_scratches, &zero);
    if (!busy)
        return false;
#pragma unroll
    for (__u32 i = 0; i < HEAP_SCRATCHES; i++)
        if (index == HEAP_SCRATCHES && __sync_val_compare_and_swap(&busy[i], 0, 1) == 0)
            index = i;
    struct scratch *scratch = index < HEAP_SCRATCHES ? scratch_for(index) : NULL;
    if (!scratch)
        return false;
    struct record_head *head = &scratch->record.head;
    fill_head(head, BPF_RECORD_ALLOCATION, hit->task, now_ns);
    head->heap.address = address;
    head->heap.bytes = bytes;
    head->heap.serial = hit->slot->serial;
    head->heap.scratch = (__u16)index;
    head->heap.call = hit->cookie.call;
    scratch->kernel_bytes = 0;
    send_with_stack(hit->registers, scratch, 0, hit->slot->stack);
    bool is_sent = !scratch->has_failed;
    __u64 place = READ_ONCE(head->heap.scratch);
    OPAQUE(place);
    if (place < HEAP_SCRATCHES)
        READ_ONCE(busy[place]) = 0;
    return is_sent;
}

/* A block is sampled with a chance of its size in the interval, and then stands for the interval.
 * So the sums have no bias whatever the interval does, and are exact for larger blocks. */
static __always_inline void consider(const struct hit *hit, __u64 address, __u64 size_bytes) {
    struct heap_slot *slot = hit->slot;
    __u64 rate_shift =
        slot->shift + (slot->samples - slot->samples_seen) / HEAP_SAMPLES_PER_DOUBLING;
    __u64 shift = rate_shift + slot->blocks / HEAP_BLOCKS_PER_DOUBLING;
    __u64 interval_bytes = 1ULL << MIN(shift, HEAP_MOST_SHIFT);
    if ((bpf_get_prandom_u32() & (interval_bytes - 1)) >= size_bytes)
        return;
    __u64 now_ns = bpf_ktime_get_ns();
    __sync_fetch_and_add(&slot->samples, 1);
    struct heap_block block = {address, hit->cookie.slot};
    __u8 nothing = 0;
    /* Blocks above the longest interval are all sampled, and could flood the ring. */
    if (slot->is_full || rate_shift > HEAP_MOST_SHIFT ||
        bpf_map_update_elem(&heap_blocks, &block, &nothing, BPF_NOEXIST)) {
        __sync_fetch_and_add(&slot->skipped, 1);
        return;
    }
    if (send_allocation(hit, address, MAX(size_bytes, interval_bytes), now_ns)) {
        __sync_fetch_and_add(&slot->blocks, 1);
    } else {
        bpf_map_delete_elem(&heap_blocks, &block);
        __sync_fetch_and_add(&slot->skipped, 1);
    }
    __sync_fetch_and_add(&slot->probe_ns, bpf_ktime_get_ns() - now_ns);
}

/* A function that another has called, or jumped to, is a part of that one. */
static __always_inline void enter(const struct hit *hit, struct open_call *open) {
    __u64 sp = hit->registers[PT_REGS_SP], first = ARGUMENT(hit->registers, 0);
    __u64 second = ARGUMENT(hit->registers, 1), third = ARGUMENT(hit->registers, 2);
    if (open->sp - sp <= NESTED_STACK_BYTES && open->serial == hit->slot->serial &&
        open->nested++ < NESTED_CALLS)
        return;
    __u16 call = hit->cookie.call;
    __u64 size_bytes = call == CALL_ALLOCATE ? first
                       : call == CALL_ARRAY  ? first * second
                       : call == CALL_INTO   ? third
                                             : second;
    __u64 queued_ns = bpf_core_field_exists(hit->task->sched_info.run_delay)
                          ? hit->task->sched_info.run_delay
                          : 0;
    if (open->serial == hit->slot->serial && queued_ns != open->queued_ns)
        __sync_fetch_and_add(&hit->slot->queued_ns, queued_ns - open->queued_ns);
    *open = (struct open_call){sp, size_bytes, first, queued_ns, hit->slot->serial, call};
    __sync_fetch_and_add(&hit->slot->calls, 1);
}

static __always_inline void leave(const struct hit *hit, struct open_call *open) {
    __u64 sp = hit->registers[PT_REGS_SP] - (hit->cookie.call == CALL_RETURNED ? CALL_BYTES : 0);
    __u64 entry_sp = open->sp, address = RESULT(hit->registers), size_bytes = open->size_bytes;
    if (sp < entry_sp)
        return;
    open->sp = 0;
    if (sp != entry_sp || open->serial != hit->slot->serial)
        return;
    if (open->call == CALL_RESIZE) {
        size_bytes = address;
        address = open->first_argument;
    } else if (open->call == CALL_INTO &&
               ((__u32)address ||
                bpf_probe_read_user(&address, sizeof(address), (void *)open->first_argument))) {
        return;
    }
    if (!address || size_bytes > MOST_BYTES)
        return;
    release(hit, address); /* if it was freed by a function that has no probe */
    consider(hit, address, size_bytes);
}

static __always_inline int take_hit(__u64 *registers) {
    struct hit hit = {registers, bpf_get_current_task_btf()};
    hit.cookie.word = bpf_get_attach_cookie(registers);
    __u32 index = hit.cookie.slot, call = hit.cookie.call;
    hit.slot = bpf_map_lookup_elem(&heap_slots, &index);
    if (!hit.slot || hit.slot->pid != hit.task->tgid)
        return 0;
    __sync_fetch_and_add(&hit.slot->probe_ns, hit.cookie.cost_ns);

    /* At the entry, since another thread may be given the address before this one returns. */
    if (call == CALL_FREE || call == CALL_MOVE || call == CALL_RESIZE)
        release(&hit, ARGUMENT(registers, 0));
    if (call == CALL_FREE) {
        __sync_fetch_and_add(&hit.slot->calls, 1);
        return 0;
    }
    struct open_call *open =
        bpf_task_storage_get(&open_calls, hit.task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (open && call < CALL_RETURNING)
        enter(&hit, open);
    else if (open)
        leave(&hit, open);
    return 0;
}

/* The kernel must know at loading in which of its two ways a program will be attached. */

SEC("uprobe")
int on_event_hit(__u64 *registers) {
    return take_hit(registers);
}

SEC("uprobe")
int on_link_hit(__u64 *registers) {
    return take_hit(registers);
}
