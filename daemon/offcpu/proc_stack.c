#include "offcpu/proc_stack.h"

#include <sys/uio.h>

#include "base/file.h"

#define STACK_BYTES (64 * KIB)

/* The line ends in the stack pointer and the program counter. */
static int read_registers(struct buffer *text, int32_t pid, int32_t tid, uint64_t ret[2]) {
    AUTO_FREE char *path = xasprintf("/proc/%" PRId32 "/task/%" PRId32 "/syscall", pid, tid);
    int r = file_read(AT_FDCWD, path, KIB, text);
    if (r < 0)
        return r;
    for (size_t i = 2; i-- > 0;) {
        char *space = strrchr(buffer_text(text), ' ');
        if (!space)
            return -EBUSY;
        ret[i] = strtoull(space + 1, NULL, 16);
        *space = '\0';
    }
    return ret[1] ? 0 : -ENODATA; /* a kernel thread has none */
}

void memory_read(int32_t tid, uint64_t address, size_t size_bytes, struct buffer *out) {
    out->len = 0;
    struct iovec ours = {buffer_room(out, size_bytes), size_bytes};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's address
    struct iovec theirs = {(void *)address, size_bytes};
    ssize_t read_bytes = process_vm_readv(tid, &ours, 1, &theirs, 1, 0);
    out->len = (size_t)MAX(read_bytes, 0);
}

struct thread_reading proc_read_thread(int fd, const struct stack_request *request,
                                       struct outside_stack *ret) {
    struct thread_reading reading = {};
    struct proc_status status;
    if (request->wants_switches && procfs_status(request->tid, &ret->text, &status) >= 0)
        reading = (struct thread_reading){status.is_running, false, true, status.switches};
    uint64_t registers[2] = {};
    int r = request->wants_stack ? read_registers(&ret->text, request->pid, request->tid, registers)
                                 : -ESRCH;
    reading.is_running |= r == -EBUSY;
    reading.has_stack = r >= 0 && !reading.is_running;
    if (!reading.has_stack)
        return reading;

    buffer_put(&ret->words, registers, sizeof(registers));
    memory_read(request->tid, registers[0], STACK_BYTES, &ret->stack);
    bool is_32bit = (registers[0] | registers[1]) <= UINT32_MAX;
    ret->message = (struct sample_message){
        .max_chain = UNWIND_MAX_FRAMES,
        .register_mask = unwind_least_register_mask(unwind_arch_native()),
        .sample =
            {
                .mode = PERF_RECORD_MISC_USER,
                .ip = registers[1],
                .register_abi = is_32bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
                .registers = ret->words.data,
                .stack = ret->stack.data,
                .stack_bytes = ret->stack.len,
            },
    };
    return reading;
}

void outside_stack_free(struct outside_stack *stack) {
    buffer_free(&stack->words);
    buffer_free(&stack->text);
    buffer_free(&stack->stack);
    buffer_free(&stack->probed);
}
