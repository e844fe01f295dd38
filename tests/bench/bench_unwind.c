/* The unwinder beside dwfl_getthread_frames(), on the same stacks.
 *
 * A timer interrupts this program while it parses JSON, compiles and runs regular expressions,
 * sorts and demangles, at the end of a random chain of calls. Both unwinders then go over all the
 * samples, in turn, and must find the same frames. Times are this thread's CPU time. */
#include <elfutils/libdwfl.h>
#include <err.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>

#include "../unit/self.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/table.h"
#include "elf/demangle.h"

#define SAMPLES 4000
#define SAMPLE_ROOM_BYTES (64 * KIB)
#define SAMPLE_PERIOD_NS (100 * NS_PER_USEC)
#define ROUNDS 7

struct recording {
    struct self_sample samples[SAMPLES];
    volatile sig_atomic_t count;
    uint8_t *next; /* the stacks lie end to end, as in a ring or a file */
    uintptr_t stack_top;
};

static void take_sample(int number, siginfo_t *info, void *context) {
    struct recording *recording = info->si_value.sival_ptr;
    if (recording->count == SAMPLES)
        return;
    struct self_sample *sample = &recording->samples[recording->count++];
    sample->stack = recording->next;
    self_capture(context, recording->stack_top, SAMPLE_ROOM_BYTES, sample);
    recording->next += sample->stack_bytes;
}

static int compare_as_text(const void *a, const void *b) {
    char left[32], right[32];
    snprintf(left, sizeof(left), "%g", *(const double *)a);
    snprintf(right, sizeof(right), "%g", *(const double *)b);
    return strverscmp(left, right);
}

static void use_libraries(uint64_t seed) {
    AUTO_JSON json_object *parsed =
        json_tokener_parse("{\"a\":[1,2.5,{\"b\":[[[\"c\",null]],{\"d\":{\"e\":[true]}}]}]}");
    regex_t pattern;
    if (regcomp(&pattern, "(\"[a-e]\": ?(\\[+|\\{)|[0-9]+(\\.[0-9])?)+", REG_EXTENDED) == 0) {
        (void)regexec(&pattern, json_format(parsed), 0, NULL, 0);
        regfree(&pattern);
    }
    double numbers[24];
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        numbers[i] = (double)(hash_mix(seed, i) % 100000) / 7;
    qsort(numbers, ARRAY_LEN(numbers), sizeof(double), compare_as_text);
    AUTO(buffer_free) struct buffer name = {};
    for (int i = 0; i < 8; i++)
        demangle_append(&name, "_ZNSt6vectorISt4pairINSt7__cxx1112basic_stringIcSt11char_traitsIcE"
                               "SaIcEEEiESaIS7_EE9push_backERKS7_");
}

typedef uint64_t link_fn(uint64_t seed, unsigned depth);
static link_fn descend;

/* Functions with frames of different sizes; every fourth varies, and so has a frame pointer. */
#define LINK(n)                                                                                    \
    static __attribute__((noinline)) uint64_t link_##n(uint64_t seed, unsigned depth) {            \
        volatile uint64_t fixed[1 + 0##n % 23];                                                    \
        volatile uint64_t *slot = 0##n % 4 ? fixed : __builtin_alloca(8 + seed % 128);             \
        *slot = seed + 0##n;                                                                       \
        return descend(hash_mix(seed, 0##n), depth) + *slot;                                       \
    }
#define LINK_NAME(n) link_##n,
#define EIGHT(m, n) m(n##0) m(n##1) m(n##2) m(n##3) m(n##4) m(n##5) m(n##6) m(n##7)
#define ALL(m) EIGHT(m, 1) EIGHT(m, 2) EIGHT(m, 3) EIGHT(m, 4) EIGHT(m, 5) EIGHT(m, 6) EIGHT(m, 7)
ALL(LINK)

static uint64_t descend(uint64_t seed, unsigned depth) {
    static link_fn *const links[] = {ALL(LINK_NAME)};
    if (depth)
        return links[seed % ARRAY_LEN(links)](seed, depth - 1);
    use_libraries(seed);
    return 0;
}

static void record(struct recording *recording) {
    recording->stack_top = self_stack_top();
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO},
              NULL);
    struct sigevent event = {.sigev_signo = SIGPROF, .sigev_value.sival_ptr = recording};
    struct timespec period = timespec_from_ns(SAMPLE_PERIOD_NS);
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ||
        timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL) < 0)
        err(1, "cannot start a timer");
    for (uint64_t i = 0; recording->count < SAMPLES; i++)
        descend(hash_mix(i, 1), hash_mix(i, 2) % 40);
    timer_delete(timer);
}

/* libdw, given the samples as the threads of a process. */
struct peer {
    Dwfl *dwfl;
    const struct self_sample *sample;
    uint64_t addresses[UNWIND_MAX_FRAMES];
    size_t count;
};

static pid_t peer_next_thread(Dwfl *dwfl, void *peer, void **thread) {
    return 0;
}

static bool peer_get_thread(Dwfl *dwfl, pid_t tid, void *peer, void **thread) {
    *thread = peer;
    return true;
}

static bool peer_read(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *ret, void *context) {
    const struct self_sample *sample = ((struct peer *)context)->sample;
    if (address - sample->sp > sample->stack_bytes - 8)
        return false;
    memcpy(ret, sample->stack + (address - sample->sp), 8);
    return true;
}

static bool peer_set_registers(Dwfl_Thread *thread, void *context) {
    const uint64_t *sampled = ((struct peer *)context)->sample->registers;
    if (unwind_arch_native() == UNWIND_ARCH_AARCH64) {
        dwfl_thread_state_register_pc(thread, sampled[32]);
        return dwfl_thread_state_registers(thread, 0, 32, sampled);
    }
    static const int order[] = {0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8};
    Dwarf_Word registers[ARRAY_LEN(order)];
    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        registers[i] = sampled[order[i]];
    return dwfl_thread_state_registers(thread, 0, ARRAY_LEN(order), registers);
}

static int peer_take_frame(Dwfl_Frame *frame, void *context) {
    struct peer *peer = context;
    Dwarf_Addr pc;
    if (peer->count == UNWIND_MAX_FRAMES || !dwfl_frame_pc(frame, &pc, NULL))
        return DWARF_CB_ABORT;
    peer->addresses[peer->count] = pc - (peer->count > 0);
    peer->count++;
    return DWARF_CB_OK;
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word crc, char **ret) {
    return -1;
}

static void peer_open(struct peer *peer) {
    static const Dwfl_Callbacks files = {dwfl_linux_proc_find_elf, find_no_debug_file};
    static const Dwfl_Thread_Callbacks threads = {peer_next_thread, peer_get_thread, peer_read,
                                                  peer_set_registers};
    peer->dwfl = dwfl_begin(&files);
    if (dwfl_linux_proc_report(peer->dwfl, getpid()) != 0 ||
        dwfl_report_end(peer->dwfl, NULL, NULL) != 0 ||
        !dwfl_attach_state(peer->dwfl, NULL, getpid(), &threads, peer))
        errx(1, "libdw: %s", dwfl_errmsg(-1));
}

/* Returns whether libdw came to a clean end. */
static bool peer_unwind(struct peer *peer, const struct self_sample *sample) {
    peer->sample = sample;
    peer->count = 0;
    return dwfl_getthread_frames(peer->dwfl, getpid(), peer_take_frame, peer) == 0;
}

struct bench {
    struct recording recording;
    struct self self;
    struct unwinder *unwinder;
    struct unwind_frame frames[UNWIND_MAX_FRAMES];
    size_t count;
    struct peer peer;
};

static bool own_unwind(struct bench *bench, const struct self_sample *sample) {
    struct unwind_input input = self_input(&bench->self, sample);
    input.layout_id = 1;
    return unwind_stack(bench->unwinder, &input, bench->frames, &bench->count) == UNWIND_ROOT;
}

static double ns_per_frame(struct bench *bench, bool with_peer) {
    size_t frames = 0;
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (size_t i = 0; i < SAMPLES; i++) {
        if (with_peer)
            peer_unwind(&bench->peer, &bench->recording.samples[i]);
        else
            own_unwind(bench, &bench->recording.samples[i]);
        frames += with_peer ? bench->peer.count : bench->count;
    }
    return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)frames;
}

/* libdw gives up early in some epilogues, where a saved register lies below the copied stack. Such
 * a stack is counted apart, and must still agree as far as it goes. Returns how many differ. */
static size_t compare_frames(struct bench *bench) {
    size_t frames = 0, whole = 0, equal = 0, shorter = 0;
    AUTO(table_free) TABLE(struct { uint64_t key; }) addresses = {};
    for (size_t i = 0; i < SAMPLES; i++) {
        whole += own_unwind(bench, &bench->recording.samples[i]);
        peer_unwind(&bench->peer, &bench->recording.samples[i]);
        bool agree = bench->peer.count <= bench->count;
        for (size_t j = 0; j < bench->count; j++) {
            uint64_t address = self_address(&bench->self, &bench->frames[j]);
            table_put(&addresses, &address, NULL);
            agree &= j >= bench->peer.count || address == bench->peer.addresses[j];
        }
        frames += bench->count;
        equal += agree && bench->peer.count == bench->count;
        shorter += agree && bench->peer.count < bench->count;
    }
    printf("stacks: %d, %zu whole, with %zu frames at %zu addresses\n", SAMPLES, whole, frames,
           addresses.len);
    printf("frames: equal in %zu stacks, libdw stops early in %zu, different in %zu\n", equal,
           shorter, SAMPLES - equal - shorter);
    return SAMPLES - equal - shorter;
}

static int compare_doubles(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double median(double values[ROUNDS]) {
    qsort(values, ROUNDS, sizeof(double), compare_doubles);
    return values[ROUNDS / 2];
}

int main(void) {
    AUTO_FREE struct bench *bench = xnew(struct bench, 1);
    AUTO_FREE uint8_t *stacks = bench->recording.next = xmalloc(SAMPLES * SAMPLE_ROOM_BYTES);
    record(&bench->recording);
    self_open(&bench->self, FORM_TABLE);
    bench->unwinder = unwinder_new();
    peer_open(&bench->peer);

    double cold_ns = ns_per_frame(bench, false), own_ns[ROUNDS], peer_ns[ROUNDS];
    size_t different = compare_frames(bench);
    for (size_t round = 0; round < ROUNDS; round++) {
        peer_ns[round] = ns_per_frame(bench, true);
        own_ns[round] = ns_per_frame(bench, false);
    }
    printf("unwinder: %.1f ns a frame (%.1f with an empty cache)\n", median(own_ns), cold_ns);
    printf("dwfl_getthread_frames: %.1f ns a frame\n", median(peer_ns));
    printf("ratio: %.1f times as fast\n", median(peer_ns) / median(own_ns));

    dwfl_end(bench->peer.dwfl);
    unwinder_free(bench->unwinder);
    self_free(&bench->self);
    return different > 0;
}
