/* Takes the place of a perf event's own sample. A task in no session is dropped here. */
#pragma once

#include "restricted.h"
#include "stacks.h"

/* Once a budget is spent, the period grows by this factor, for another budget. */
#define PERIOD_FACTOR 8
#define MAX_PERIOD 32768
#define BUDGET_NS 250000000

/* Samples an event without bias, whether it is rare or comes in bursts. The events are taken in
 * blocks, of which one at random is sampled and stands for the block. A block's length depends only
 * on what came before it. */
struct block {
    __u64 renewed_ns;
    __u32 period, samples;
    __u32 left, chosen;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, MAX_OUTPUTS);
    __type(key, __u32);
    __type(value, struct block);
} blocks SEC(".maps");

/* Returns how many events this one stands for, or 0. */
static __always_inline __u64 weigh_event(__u32 output, __u32 budget, __u64 now_ns) {
    struct block *block = bpf_map_lookup_elem(&blocks, &output);
    if (!block)
        return 0;
    if (now_ns - block->renewed_ns > BUDGET_NS || !block->period)
        *block = (struct block){now_ns, 1};
    if (!block->left) {
        if (block->samples++ >= budget && block->period < MAX_PERIOD) {
            block->period *= PERIOD_FACTOR;
            block->samples = 1;
        }
        block->left = block->period;
        block->chosen = bpf_get_prandom_u32() % block->period;
    }
    return --block->left == block->chosen ? block->period : 0;
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context) {
    __u32 output = bpf_get_attach_cookie(context) % MAX_OUTPUTS;
    const struct output_settings *wanted = &settings.outputs[output];
    struct task_struct *task = bpf_get_current_task_btf();
    lane_mask lanes = task->pid ? member_lanes(task, wanted->lanes) : wanted->idle_lanes;
    if (!lanes)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns(), ip = context->registers[PT_REGS_PC];
    __u64 period = context->sample_period;
    if (wanted->budget)
        period = weigh_event(output, wanted->budget, now_ns);
    struct scratch *scratch = scratch_for(SCRATCH_SAMPLE);
    if (!period || !scratch)
        return 0;

    fill_head(&scratch->record.head, BPF_RECORD_SAMPLE, task, now_ns);
    scratch->record.head.sample.ip = ip;
    scratch->record.head.sample.period = period;
    scratch->kernel_bytes = 0;
    /* Only its chain tells an idle CPU's interrupts from its idling. */
    if ((__s64)ip < 0 && (wanted->stack.bounded_bytes || !task->pid))
        scratch->kernel_bytes =
            chain_bytes(bpf_get_stack(context, scratch->kernel_chain, CHAIN_BYTES, 0));
    send_with_stack(context, scratch, output, limits_for(lanes, wanted->stack));
    return 0;
}
