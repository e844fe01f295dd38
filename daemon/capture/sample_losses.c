#include "capture/sample_losses.h"

/* Some kernels also drop the odd sample while its ring has room. */
#define DROPPED "the kernel dropped them, as when a ring is full"
#define DROPPED_OF_ALL DROPPED "; this counts those of all tasks"
#define GAP_CAUSE "perfd was paused or short of CPU time, and the kernel's rings were full"

/* Less than any ring takes to fill at a usual rate. */
#define LATE_NS (20 * NS_PER_MSEC)

/* A shorter time without samples may well have had none to lose. */
#define LEAST_TOTAL_GAP_NS (NS_PER_SEC / TICKS_PER_SEC)

void losses_add_count(struct sample_losses *losses, struct source_context *context, uint64_t count,
                      int64_t time_ns) {
    losses->first_lost_ns = losses->first_lost_ns ?: time_ns;
    losses->lost += count;
    context->has_losses = true;
}

void losses_add_time(struct sample_losses *losses, struct source_context *context, int64_t since_ns,
                     int64_t until_ns) {
    losses_add_count(losses, context, 0, since_ns);
    losses->since_ns = losses->until_ns ? MIN(losses->since_ns, since_ns) : since_ns;
    losses->until_ns = MAX(losses->until_ns, until_ns);
}

/* UINT64_MAX if there is no telling. */
static uint64_t most_lost(const struct sample_losses *losses, size_t slot) {
    uint64_t used_ns = losses->usage.ns[slot], period_ns = losses->period_ns;
    if (losses->usage.unknown & SLOT_MASK(slot) || (used_ns && !period_ns))
        return UINT64_MAX;
    uint64_t due = used_ns ? (used_ns + period_ns / 2) / period_ns : 0;
    return due - MIN(due, losses->taken[slot]);
}

static void send_gaps(struct record_queue *queue, session_mask session, int64_t since_ns,
                      int64_t until_ns, int64_t last_data_ns) {
    int64_t empty_ns =
        last_data_ns < until_ns ? MAX(last_data_ns + NS_PER_USEC, since_ns) : until_ns;
    if (until_ns - empty_ns < LEAST_TOTAL_GAP_NS)
        empty_ns = until_ns;
    if (empty_ns - since_ns > NS_PER_USEC)
        record_queue_gap(queue, session, (struct gap_message){since_ns, empty_ns, true, GAP_CAUSE});
    if (empty_ns < until_ns)
        record_queue_gap(queue, session,
                         (struct gap_message){empty_ns, until_ns, false, GAP_CAUSE});
}

void losses_settle(struct sample_losses *losses, struct source_context *context,
                   const struct drain *drain, session_mask sessions, const int64_t *last_data_ns) {
    struct record_queue *queue = context->tasks->map.queue;
    losses->usage.unknown |= drain->usage->unknown & sessions;
    losses->affected &= sessions;
    mask_foreach(slot, sessions) {
        losses->usage.ns[slot] += drain->usage->ns[slot];
        uint64_t most = most_lost(losses, slot);
        bool is_known = most != UINT64_MAX;
        uint64_t lost = is_known && losses->is_uncounted ? most : MIN(losses->lost, most);
        record_queue_loss(queue, SLOT_MASK(slot), losses->first_lost_ns, losses->kind, lost,
                          losses->cause ?: (is_known ? DROPPED : DROPPED_OF_ALL));
        losses->taken[slot] += lost;
        losses->affected |= most && losses->until_ns ? SLOT_MASK(slot) : 0;
    }

    /* A ring gets its room just after the drain has read the clock. If the daemon stalled in
     * between, the rest of the loss is left for the next tick, and so is the usage, which covers
     * that time. */
    bool is_late = source_now_ns(context) - drain->now_ns > LATE_NS;
    int64_t until_ns = is_late ? MIN(losses->until_ns, drain->now_ns) : losses->until_ns;
    mask_foreach(slot, losses->affected)
        send_gaps(queue, SLOT_MASK(slot), losses->since_ns, until_ns, last_data_ns[slot]);

    struct sample_losses next = {losses->kind, losses->period_ns, losses->cause};
    if (losses->until_ns > until_ns) {
        losses_add_time(&next, context, until_ns, losses->until_ns);
        next.affected = losses->affected;
    }
    if (is_late) {
        next.usage = losses->usage;
        memcpy(next.taken, losses->taken, sizeof(next.taken));
    }
    *losses = next;
}
