#include "capture/perf/interrupt_code.h"

#include "elf/image.h"

/* More than any of the functions below takes. */
#define FUNCTION_MAX_BYTES (64 * KIB)

static void add_function(struct image *kernel, const char *name, enum interrupt_work work,
                         struct interrupt_code *code) {
    uint64_t start = image_kernel_symbol(kernel, name);
    struct image_function first, found;
    if (!start || !image_find_function(kernel, start, &first))
        return;
    uint64_t end = start + 1;
    while (end < start + FUNCTION_MAX_BYTES && image_find_function(kernel, end, &found) &&
           found.start == first.start)
        end++;
    vec_push(&code->ranges, {start, end, work});
}

int interrupt_code_read(int kallsyms_fd, struct interrupt_code *ret, struct error *err) {
    AUTO(image_unrefp) struct image *kernel = NULL;
    int r = image_open_kallsyms(kallsyms_fd, &kernel, err);
    if (r < 0)
        return r;
    struct interrupt_code code = {};
    /* On x86 the section begins with the exceptions, and a page fault is its task's own work. */
    uint64_t start = image_kernel_symbol(kernel, "asm_exc_xen_hypervisor_callback")
                         ?: image_kernel_symbol(kernel, "asm_common_interrupt")
                         ?: image_kernel_symbol(kernel, "__irqentry_text_start");
    struct code_range entries = {start, image_kernel_symbol(kernel, "__irqentry_text_end")};
    if (entries.start && entries.end)
        vec_push(&code.ranges, entries);
    add_function(kernel, "__do_softirq", WORK_SOFTIRQ, &code);
    add_function(kernel, "handle_softirqs", WORK_SOFTIRQ, &code);
    if (!code.ranges.len)
        return error_set(err, ERROR_UNSUPPORTED, "the kernel does not list its interrupt handlers");
    /* Several of each, since a function that ends in a jump is in no call chain. With the above, no
     * architecture has more than MAX_CODE_RANGES. */
    static const struct {
        const char *name;
        enum interrupt_work work;
    } causes[] = {
        /* The entries of aarch64, and of x86 with FRED, are outside that section. */
        {"el0_interrupt", WORK_INTERRUPT},
        {"el1_interrupt", WORK_INTERRUPT},
        {"fred_extint", WORK_INTERRUPT},
        {"common_interrupt", WORK_INTERRUPT},
        {"__hrtimer_run_queues", WORK_TIMER},
        {"hrtimer_interrupt", WORK_TIMER},
        {"call_timer_fn", WORK_TIMER},
        {"run_timer_softirq", WORK_TIMER},
        {"blk_update_request", WORK_DISK},
        {"blk_mq_end_request_batch", WORK_DISK},
        {"blk_mq_end_request", WORK_DISK},
        {"blk_complete_reqs", WORK_DISK},
        {"bio_endio", WORK_DISK},
        {"net_rx_action", WORK_NETWORK},
        {"net_tx_action", WORK_NETWORK},
    };
    for (size_t i = 0; i < ARRAY_LEN(causes); i++)
        add_function(kernel, causes[i].name, causes[i].work, &code);
    *ret = code;
    return 0;
}

bool interrupt_code_in_chain(const struct interrupt_code *code, const struct sample *sample) {
    for (size_t i = 0; i < sample->chain_length; i++) {
        uint64_t address = load_u64(sample->chain, i);
        vec_foreach(range, &code->ranges) {
            if (address >= range->start && address < range->end)
                return true;
        }
    }
    return false;
}
