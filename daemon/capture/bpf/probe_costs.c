#include "capture/bpf/probe_costs.h"

#include <fcntl.h>

#include "proc/maps.h"

#define ROUNDS 5
#define CALLS_PER_ROUND 200

/* In assembly, since their first instructions decide the cost. Each returns 0. */
#ifdef __x86_64__
#define EMULATED_CODE                                                                              \
    "push %rbx\n .cfi_adjust_cfa_offset 8\n pop %rbx\n .cfi_adjust_cfa_offset -8\n"
#define STEPPED_CODE "xor %eax, %eax\n ret\n"
#else
#define EMULATED_CODE "nop\n"
#define STEPPED_CODE "mov x0, 0\n ret\n"
#endif
#define DEFINE_SUBJECT(name, code)                                                                 \
    __attribute__((visibility("hidden"))) void *name(size_t size_bytes);                           \
    __asm__(".pushsection .text\n .balign 16\n .globl " #name "\n .hidden " #name                  \
            "\n .type " #name ", %function\n" #name ":\n .cfi_startproc\n" code                    \
            ".cfi_endproc\n .size " #name ", . - " #name "\n .popsection")

DEFINE_SUBJECT(probe_subject_emulated, EMULATED_CODE STEPPED_CODE);
DEFINE_SUBJECT(probe_subject_stepped, STEPPED_CODE);
DEFINE_SUBJECT(probe_subject_returning, EMULATED_CODE STEPPED_CODE);

/* The middle round's, which leaves out both an interruption and a lucky streak. */
static uint32_t time_calls(void *(*subject)(size_t size_bytes)) {
    int64_t rounds_ns[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        for (size_t i = 0; i < CALLS_PER_ROUND; i++)
            subject(0);
        int64_t spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
        size_t at = round;
        for (; at && rounds_ns[at - 1] > spent_ns; at--)
            rounds_ns[at] = rounds_ns[at - 1];
        rounds_ns[at] = spent_ns;
    }
    return (uint32_t)(rounds_ns[ROUNDS / 2] / CALLS_PER_ROUND);
}

int probe_costs_measure(const struct heap_program *program, struct probe_costs *ret) {
    struct maps_line own;
    int r = maps_find_own(probe_subject_stepped, &own);
    AUTO_CLOSE int file_fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (r < 0 || file_fd < 0)
        return r < 0 ? r : -errno;
    uint64_t bias = own.start - own.offset;
    struct allocator_site sites[] = {
        {(uintptr_t)probe_subject_emulated - bias, CALL_FREE},
        {(uintptr_t)probe_subject_stepped - bias, CALL_FREE},
        {(uintptr_t)probe_subject_returning - bias, CALL_ALLOCATE},
        {(uintptr_t)probe_subject_returning - bias, CALL_RETURNED},
    };
    struct probe_target target = {getpid(), getpid(), HEAP_PROCESS_SLOTS};
    struct heap_slot *slot = &program->slots[target.slot];
    AUTO(uprobes_close) fd_list fds = {};
    r = heap_program_attach(program, target, file_fd,
                            &(site_list){sites, ARRAY_LEN(sites) - program->avoids_uretprobes},
                            &fds);
    if (r < 0)
        return r;
    slot->pid = target.pid;
    struct probe_costs costs = {time_calls(probe_subject_emulated),
                                time_calls(probe_subject_stepped),
                                time_calls(probe_subject_returning)};
    slot->pid = 0;
    if (!slot->calls)
        return -EOPNOTSUPP;
    costs.return_ns -= MIN(costs.return_ns, costs.emulated_ns);
    *ret = costs;
    return 0;
}
