#include "record/process_memory.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include "base/table.h"
#include "machine/instruction.h"

#define STACK_BYTES (64 * KIB)
#define BLOCK_BYTES 1024
#define BLOCKS 256

/* A copy of code stands in for a process that has gone, if it is no older than this. */
#define BLOCK_LIFE_NS (2 * NS_PER_SEC)

#define TIMEOUT_NS (500 * NS_PER_MSEC)
#define PAUSE_NS (10 * NS_PER_SEC)

struct code_block {
    int32_t pid;
    uint64_t address;
    int64_t read_ns, tried_ns;
    size_t size_bytes;
    uint8_t bytes[BLOCK_BYTES + INSTRUCTION_MAX_BYTES];
};

struct memory_read {
    struct io_job job;
    atomic_uint refs; /* the caller's and the job's */
    sem_t ended;
    struct memory_subject task;
    uint64_t address;
    size_t wanted_bytes;
    atomic_size_t size_bytes; /* stored after the bytes */
    uint8_t bytes[];
};

struct process_memory {
    struct memory_subject subject;
    struct code_block blocks[BLOCKS];
    uint8_t stack[STACK_BYTES];
    struct io_pool *pool;

    /* The last read that took too long: of a process of root's, and of any other. */
    struct stall {
        struct memory_read *read;
        int64_t until_ns;
    } stalls[2];
};

/* A read ends at the first page that is not mapped. */
static void read_task(struct io_job *job) {
    struct memory_read *read = container_of(job, struct memory_read, job);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's address
    struct iovec theirs = {(void *)read->address, read->wanted_bytes};
    struct iovec ours = {read->bytes, read->wanted_bytes};
    ssize_t size_bytes = process_vm_readv(read->task.pid, &ours, 1, &theirs, 1, 0);
    if (size_bytes < 0 && errno == ESRCH) /* the main thread may have left before the others */
        size_bytes = process_vm_readv(read->task.tid, &ours, 1, &theirs, 1, 0);
    read->size_bytes = (size_t)MAX(size_bytes, 0);
}

static void read_unref(struct memory_read *read) {
    if (read && --read->refs == 0)
        free(read);
}

static void release(struct io_job *job) {
    struct memory_read *read = container_of(job, struct memory_read, job);
    sem_post(&read->ended);
    read_unref(read);
}

struct process_memory *process_memory_new(void) {
    return xnew(struct process_memory, 1);
}

void process_memory_set_pool(struct process_memory *memory, struct io_pool *pool) {
    memory->pool = pool;
}

void process_memory_free(struct process_memory *memory) {
    for (size_t i = 0; i < ARRAY_LEN(memory->stalls); i++)
        read_unref(memory->stalls[i].read);
    free(memory);
}

void process_memory_select(struct process_memory *memory, struct memory_subject subject) {
    memory->subject = subject;
}

/* Leaves `out` alone beyond the bytes that it could read. */
static size_t read_memory(struct process_memory *memory, uint64_t address, uint8_t *out,
                          size_t size_bytes) {
    if (!memory->pool)
        return 0;
    int64_t now_ns = monotonic_ns();
    struct stall *stall = &memory->stalls[process_user(memory->subject.pid) != 0];
    if (stall->read && (stall->read->refs > 1 || now_ns < stall->until_ns))
        return 0;
    read_unref(TAKE_PTR(stall->read));

    struct memory_read *read = xmalloc(sizeof(*read) + size_bytes);
    *read = (struct memory_read){{read_task, NULL, release, {IO_SERVICE, (uintptr_t)stall}},
                                 2,
                                 .task = memory->subject,
                                 .address = address,
                                 .wanted_bytes = size_bytes};
    sem_init(&read->ended, 0, 0);
    io_pool_submit(memory->pool, &read->job);
    struct timespec deadline = timespec_from_ns(now_ns + TIMEOUT_NS);
    if (sem_clockwait(&read->ended, CLOCK_MONOTONIC, &deadline) < 0) {
        *stall = (struct stall){read, now_ns + PAUSE_NS};
        return 0;
    }
    size_bytes = read->size_bytes;
    memcpy(out, read->bytes, size_bytes);
    read_unref(read);
    return size_bytes;
}

size_t process_memory_code(void *context, uint64_t address, const uint8_t **ret_bytes) {
    struct process_memory *memory = context;
    const struct memory_subject *subject = &memory->subject;
    size_t within = address % BLOCK_BYTES;
    struct code_block *block =
        &memory->blocks[hash_mix((uint64_t)subject->pid, address / BLOCK_BYTES) % BLOCKS];
    if (block->pid != subject->pid || block->address != address - within)
        *block = (struct code_block){subject->pid, address - within};
    if (block->tried_ns < subject->time_ns) {
        block->tried_ns = monotonic_ns();
        size_t size_bytes = read_memory(memory, block->address, block->bytes, sizeof(block->bytes));
        if (size_bytes) {
            block->size_bytes = size_bytes;
            block->read_ns = block->tried_ns;
        }
    }
    if (within >= block->size_bytes || subject->time_ns - block->read_ns > BLOCK_LIFE_NS)
        return 0;
    *ret_bytes = block->bytes + within;
    return block->size_bytes - within;
}

size_t process_memory_stack(void *context, uint64_t address, const uint8_t **ret_bytes) {
    struct process_memory *memory = context;
    *ret_bytes = memory->stack;
    return read_memory(memory, address, memory->stack, STACK_BYTES);
}
