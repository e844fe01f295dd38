#include "record/process_memory.h"

#include <pthread.h>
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

struct process_memory {
    /* The caller's. */
    struct memory_subject subject;
    struct code_block blocks[BLOCKS];
    uint8_t stack[STACK_BYTES];
    int64_t paused_until_ns;
    struct io_pool *pool;
    struct io_job job;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool busy, quitting;

    /* The job's while `busy`, and otherwise the caller's. */
    struct memory_subject task;
    uint64_t address;
    size_t wanted_bytes;
    size_t size_bytes;
    uint8_t bytes[STACK_BYTES];
};

/* A read ends at the first page that is not mapped. */
static void read_task(struct io_job *job) {
    struct process_memory *memory = container_of(job, struct process_memory, job);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's address
    struct iovec theirs = {(void *)memory->address, memory->wanted_bytes};
    struct iovec ours = {memory->bytes, memory->wanted_bytes};
    ssize_t size_bytes = process_vm_readv(memory->task.pid, &ours, 1, &theirs, 1, 0);
    if (size_bytes < 0 && errno == ESRCH) /* the main thread may have left before the others */
        size_bytes = process_vm_readv(memory->task.tid, &ours, 1, &theirs, 1, 0);
    memory->size_bytes = (size_t)MAX(size_bytes, 0);
}

static void release(struct io_job *job) {
    struct process_memory *memory = container_of(job, struct process_memory, job);
    pthread_mutex_lock(&memory->lock);
    memory->busy = false;
    bool is_last = memory->quitting;
    pthread_cond_signal(&memory->changed);
    pthread_mutex_unlock(&memory->lock);
    if (is_last)
        free(memory);
}

struct process_memory *process_memory_new(void) {
    struct process_memory *memory = xnew(struct process_memory, 1);
    memory->job = (struct io_job){read_task, NULL, release, {IO_SERVICE, (uintptr_t)memory}};
    pthread_mutex_init(&memory->lock, NULL);
    pthread_cond_init(&memory->changed, NULL);
    return memory;
}

void process_memory_set_pool(struct process_memory *memory, struct io_pool *pool) {
    memory->pool = pool;
}

void process_memory_free(struct process_memory *memory) {
    pthread_mutex_lock(&memory->lock);
    memory->quitting = true;
    bool is_last = !memory->busy;
    pthread_mutex_unlock(&memory->lock);
    if (is_last)
        free(memory);
}

void process_memory_select(struct process_memory *memory, struct memory_subject subject) {
    memory->subject = subject;
}

/* Into `memory->bytes`. */
static size_t read_memory(struct process_memory *memory, uint64_t address, size_t size_bytes) {
    int64_t now_ns = monotonic_ns();
    if (!memory->pool || now_ns < memory->paused_until_ns)
        return 0;
    struct timespec deadline = timespec_from_ns(now_ns + TIMEOUT_NS);
    pthread_mutex_lock(&memory->lock);
    bool is_stuck = memory->busy;
    if (!is_stuck) {
        memory->task = memory->subject;
        memory->address = address;
        memory->wanted_bytes = size_bytes;
        memory->size_bytes = 0;
        memory->busy = true;
        io_pool_submit(memory->pool, &memory->job);
        while (memory->busy && pthread_cond_clockwait(&memory->changed, &memory->lock,
                                                      CLOCK_MONOTONIC, &deadline) == 0)
            continue;
        is_stuck = memory->busy;
    }
    pthread_mutex_unlock(&memory->lock);
    if (is_stuck)
        memory->paused_until_ns = now_ns + PAUSE_NS;
    return is_stuck ? 0 : memory->size_bytes;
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
        size_t size_bytes = read_memory(memory, block->address, sizeof(block->bytes));
        if (size_bytes) {
            memcpy(block->bytes, memory->bytes, size_bytes);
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
    size_t size_bytes = read_memory(memory, address, STACK_BYTES);
    *ret_bytes = memcpy(memory->stack, memory->bytes, size_bytes);
    return size_bytes;
}
