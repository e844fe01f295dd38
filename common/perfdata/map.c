/* Files are mapped, since most of a sample with a copied stack is never looked at. Where the page
 * cache holds a file in large folios, stepping through such records costs a sixth of what reading
 * only their headers with pread(2) does; in single pages the two cost the same. */
#include <signal.h>
#include <sys/mman.h>

#include "perfdata/file.h"

/* A signal handler has no other way to learn what its thread was doing. */
static _Thread_local struct data_part *volatile entered;

static void on_bus_error(int number, siginfo_t *info, void *context) {
    struct data_part *part = entered;
    int saved = errno;
    if (part && (uintptr_t)info->si_addr - (uintptr_t)part->bytes < part->mapped_bytes &&
        mmap((void *)part->bytes, part->mapped_bytes, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
        part->shrank = true;
    } else {
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved;
}

static uint64_t round_up(uint64_t offset) {
    return (offset + DATA_CHUNK_BYTES - 1) & ~(DATA_CHUNK_BYTES - 1);
}

int data_part_map(struct data_part *part) {
    /* Aligned, so that large pages can be used; and followed by zeroes, so that a record whose
     * size is overwritten after it was checked cannot lead out of the mapping. */
    size_t size_bytes = round_up(part->end) + DATA_CHUNK_BYTES;
    uint8_t *room = mmap(NULL, size_bytes + DATA_CHUNK_BYTES, PROT_READ,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return -errno;
    size_t lead_bytes = round_up((uintptr_t)room) - (uintptr_t)room;
    munmap(room, lead_bytes);
    munmap(room + lead_bytes + size_bytes, DATA_CHUNK_BYTES - lead_bytes);
    part->bytes = room + lead_bytes;
    part->mapped_bytes = size_bytes;
    if (part->end && mmap(room + lead_bytes, part->end, PROT_READ, MAP_PRIVATE | MAP_FIXED,
                          part->fd, 0) == MAP_FAILED)
        return -errno;
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    return sigaction(SIGBUS, &action, NULL) < 0 ? -errno : 0;
}

void data_part_enter(struct data_part *part) {
    entered = part;
    atomic_signal_fence(memory_order_seq_cst);
}

void data_part_leave(struct data_part *part, uint64_t start, uint64_t end) {
    atomic_signal_fence(memory_order_seq_cst);
    entered = NULL;
    start &= ~(DATA_CHUNK_BYTES - 1);
    madvise((void *)(part->bytes + start), round_up(MIN(end, part->end)) - start, MADV_DONTNEED);
}
