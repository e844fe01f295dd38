#include "offcpu/proc_stack.h"

#include <sys/uio.h>

#include "base/file.h"

#define PIECE_BYTES (4 * KIB)
#define PIECES 16

/* The line ends in the stack pointer and the program counter. */
static int read_registers(struct proc_stack *proc_stack, int32_t pid, int32_t tid) {
    AUTO_FREE char *path = xasprintf("/proc/%" PRId32 "/task/%" PRId32 "/syscall", pid, tid);
    int r = file_read(AT_FDCWD, path, KIB, &proc_stack->text);
    if (r < 0)
        return r;
    for (size_t i = ARRAY_LEN(proc_stack->registers); i-- > 0;) {
        char *space = strrchr(buffer_text(&proc_stack->text), ' ');
        if (!space)
            return -EBUSY;
        proc_stack->registers[i] = strtoull(space + 1, NULL, 16);
        *space = '\0';
    }
    return proc_stack->registers[1] ? 0 : -ENODATA; /* a kernel thread has none */
}

/* In pieces that cross no page, since the copy ends with the first that is not mapped. */
static size_t copy_stack(struct proc_stack *proc_stack, int32_t tid) {
    struct iovec theirs[PIECES], ours = {buffer_room(&proc_stack->stack, PIECES * PIECE_BYTES)};
    for (size_t i = 0; i < PIECES; i++) {
        uint64_t address = proc_stack->registers[0] + ours.iov_len;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's address
        theirs[i] = (struct iovec){(void *)address, PIECE_BYTES - address % PIECE_BYTES};
        ours.iov_len += theirs[i].iov_len;
    }
    ssize_t size_bytes = process_vm_readv(tid, &ours, 1, theirs, PIECES, 0);
    return (size_t)MAX(size_bytes, 0);
}

int proc_stack_read(struct proc_stack *proc_stack, int32_t pid, int32_t tid) {
    int r = read_registers(proc_stack, pid, tid);
    if (r < 0)
        return r;
    size_t size_bytes = copy_stack(proc_stack, tid);
    bool is_32bit = (proc_stack->registers[0] | proc_stack->registers[1]) <= UINT32_MAX;
    proc_stack->message = (struct sample_message){
        .value.type = VALUE_WAIT,
        .max_chain = UNWIND_MAX_FRAMES,
        .register_mask = unwind_least_register_mask(unwind_arch_native()),
        .sample =
            {
                .origin = {.pid = pid, .tid = tid},
                .mode = PERF_RECORD_MISC_USER,
                .ip = proc_stack->registers[1],
                .register_abi = is_32bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
                .registers = proc_stack->registers,
                .stack = proc_stack->stack.data,
                .stack_bytes = size_bytes,
            },
    };
    return 0;
}

void proc_stack_free(struct proc_stack *proc_stack) {
    buffer_free(&proc_stack->text);
    buffer_free(&proc_stack->stack);
}
