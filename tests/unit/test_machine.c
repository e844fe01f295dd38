/* Code without call-frame information. A breakpoint is put on each of its instructions in turn, and
 * the stack from there must be the true one. */
#include <fcntl.h>
#include <gelf.h>
#include <signal.h>
#include <sys/mman.h>

#include "elf/cfi.h"
#include "machine/frames.h"
#include "self.h"
#include "unit.h"

#define ROOM_BYTES (512 * KIB)

#if defined(__x86_64__)
#define MACHINE (&machine_x86_64)
#define PC_OF(context) ((context)->uc_mcontext.gregs[REG_RIP])
static const uint8_t breakpoint[] = {0xcc};
#else
#define MACHINE (&machine_aarch64)
#define PC_OF(context) ((context)->uc_mcontext.pc)
static const uint8_t breakpoint[] = {0, 0, 0x20, 0xd4};
#endif

extern uint8_t like_jit[], like_jit_callees[], like_jit_end[];
extern uint8_t by_hand[], by_hand_callees[], by_hand_end[];

struct subject {
    uint8_t *start, *callees, *end;
};

struct fixture {
    struct self self;
    struct unwinder *unwinder;
    struct self_sample sample;
    uintptr_t stack_top, caller;
    uint8_t *stop, replaced[sizeof(breakpoint)];
    volatile sig_atomic_t stopped;
    struct subject generated;
};

static struct fixture *running; /* for the signal handler */

static void patch(uint8_t *code, const void *bytes, size_t size_bytes) {
    memcpy(code, bytes, size_bytes);
    __builtin___clear_cache((char *)code, (char *)code + size_bytes);
}

static void on_breakpoint(int number, siginfo_t *info, void *context) {
    PC_OF((ucontext_t *)context) = (intptr_t)running->stop;
    self_capture(context, running->stack_top, ROOM_BYTES, &running->sample);
    patch(running->stop, running->replaced, sizeof(breakpoint));
    running->stopped = true;
}

static int set_up(void **state) {
    struct fixture *fixture = running = *state = xnew(struct fixture, 1);
    size_t size_bytes = (size_t)(like_jit_end - like_jit);
    uint8_t *copy = mmap(NULL, 64 * KIB, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    patch(copy, like_jit, size_bytes);
    fixture->generated =
        (struct subject){copy, copy + (like_jit_callees - like_jit), copy + size_bytes};
    self_open(&fixture->self, FORM_TABLE);
    /* An emulator may not list it as executable. */
    struct unwind_region region = {(uintptr_t)copy, (uintptr_t)copy + size_bytes,
                                   .module = (uint32_t)fixture->self.modules.len};
    vec_push(&fixture->self.modules, (struct self_module){region, xstrdup("")});
    fixture->unwinder = unwinder_new();
    fixture->stack_top = self_stack_top();
    fixture->sample.stack = xmalloc(ROOM_BYTES);
    uint8_t *page = like_jit - (uintptr_t)like_jit % (size_t)getpagesize();
    return mprotect(page, (size_t)(by_hand_end - page), PROT_READ | PROT_WRITE | PROT_EXEC);
}

static int tear_down(void **state) {
    struct fixture *fixture = *state;
    self_free(&fixture->self);
    unwinder_free(fixture->unwinder);
    free(fixture->sample.stack);
    free(fixture);
    return 0;
}

__attribute__((noinline, no_sanitize("undefined"))) static void call(struct fixture *fixture,
                                                                     uint8_t *code) {
    fixture->caller = (uintptr_t)__builtin_return_address(0);
    ((void (*)(void))code)();
    __asm__ volatile("");
}

static size_t read_own_code(void *context, uint64_t address, const uint8_t **ret_bytes) {
    struct unwind_region region;
    *ret_bytes = (const uint8_t *)address;
    return self_locate(context, address, &region) == 0 ? region.end - address : 0;
}

/* The stack has the subject's first function once, then call(), then call()'s caller. */
static bool unwind_and_check(struct fixture *fixture, struct subject subject, bool with_code) {
    struct unwind_input input = self_input(&fixture->self, &fixture->sample);
    input.read_code = with_code ? read_own_code : NULL;
    input.read_context = &fixture->self;
    struct unwind_frame frames[UNWIND_MAX_FRAMES];
    size_t count, first = fixture->stop >= subject.callees;
    if (unwind_stack(fixture->unwinder, &input, frames, &count) != UNWIND_ROOT) {
        assert_int_equal(count, 1);
        return false;
    }
    uint64_t outer = self_address(&fixture->self, &frames[first]);
    if (outer < (uintptr_t)subject.start || outer >= (uintptr_t)subject.callees ||
        self_address(&fixture->self, &frames[first + 2]) != fixture->caller - 1)
        fail_msg("wrong callers at +%#tx", fixture->stop - subject.start);
    return true;
}

/* Returns how many of the stacks were truncated. */
static size_t stop_everywhere(struct fixture *fixture, struct subject subject, bool with_code) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO},
              NULL);
    size_t stops = 0, truncated = 0;
    struct instruction instruction;
    for (uint8_t *at = subject.start; at < subject.end; at += instruction.size_bytes) {
        assert_true(instruction_decode(MACHINE, at, (size_t)(subject.end - at), 0, &instruction));
        fixture->stop = at;
        fixture->stopped = false;
        memcpy(fixture->replaced, at, sizeof(breakpoint));
        patch(at, breakpoint, sizeof(breakpoint));
        call(fixture, subject.start);
        patch(at, fixture->replaced, sizeof(breakpoint));
        stops += (size_t)fixture->stopped;
        truncated += fixture->stopped && !unwind_and_check(fixture, subject, with_code);
    }
    assert_true(stops > 30);
    return truncated;
}

static void assembly_without_cfi_has_its_callers_at_every_instruction(void **state) {
    struct subject hand = {by_hand, by_hand_callees, by_hand_end};
    struct subject jit = {like_jit, like_jit_callees, like_jit_end};
    assert_int_equal(stop_everywhere(*state, hand, false), 0);
    assert_int_equal(stop_everywhere(*state, jit, false), 0);
}

static void generated_code_has_its_callers_at_every_instruction(void **state) {
    struct fixture *fixture = *state;
    assert_int_equal(stop_everywhere(fixture, fixture->generated, true), 0);
}

static void generated_code_that_cannot_be_read_is_right_or_truncated(void **state) {
    struct fixture *fixture = *state;
    stop_everywhere(fixture, fixture->generated, false);
}

struct comparison {
    struct image *image;
    struct code code;
    uint64_t offset; /* in the file, of the code */
    uint32_t at;
    size_t compared, unknown, wrong;
};

static void compare_row(void *context, uint32_t end, const struct frame_shape *shape) {
    struct comparison *comparison = context;
    const struct code *code = &comparison->code;
    while (comparison->at < end) {
        uint32_t at = comparison->at;
        struct instruction instruction;
        bool is_valid =
            instruction_decode(MACHINE, code->bytes + at, code->size_bytes - at, 0, &instruction);
        comparison->at += is_valid ? instruction.size_bytes : MACHINE->alignment_bytes;
        const struct cfi_op *cfi = image_find_cfi(comparison->image, comparison->offset + at);
        if (!is_valid || instruction.is_padding || !cfi || cfi->code != CFI_CFA)
            continue;
        comparison->compared++;
        int32_t depth = !shape || shape->kind != FRAME_CALLED ? DEPTH_UNKNOWN
                        : cfi->reg == MACHINE->sp             ? shape->sp_depth
                        : cfi->reg == shape->anchor           ? shape->anchor_depth
                                                              : DEPTH_UNKNOWN;
        comparison->unknown += depth == DEPTH_UNKNOWN;
        comparison->wrong += depth != DEPTH_UNKNOWN && depth != cfi->value;
    }
}

/* The C library has call-frame information, so it can judge what is derived without that, and
 * without symbols. Its landing pads and cold parts cannot be told from functions. */
static void derived_frames_are_those_that_the_compiler_described(void **state) {
    struct fixture *fixture = *state;
    const struct self_module *libc = fixture->self.modules.items;
    while (!strstr(libc->path, "/libc.so"))
        libc++;
    AUTO_CLOSE int fd = open(libc->path, O_RDONLY | O_CLOEXEC);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Shdr text = {}, header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header)->sh_flags & SHF_EXECINSTR &&
            header.sh_size > text.sh_size)
            text = header;
    const uint8_t *bytes = (const uint8_t *)elf_rawfile(elf, NULL) + text.sh_offset;
    struct comparison comparison = {
        libc->region.image, {MACHINE, text.sh_addr, bytes, (uint32_t)text.sh_size}, text.sh_offset};
    frames_derive(&comparison.code, compare_row, &comparison);
    elf_end(elf);
    print_message("%zu instructions: %zu unknown, %zu wrong\n", comparison.compared,
                  comparison.unknown, comparison.wrong);
    assert_true(comparison.compared > 100000);
    assert_true(comparison.unknown < comparison.compared / 20);
    assert_true(comparison.wrong < comparison.compared / 200);
}

static void check_row(void *context, uint32_t end, const struct frame_shape *shape) {
    uint32_t *last_end = context;
    assert_true(end > *last_end);
    *last_end = end;
}

static void any_bytes_are_covered_by_rows_in_order(void **state) {
    const struct machine *const machines[] = {&machine_x86_64, &machine_i386, &machine_aarch64};
    uint64_t seed = 1;
    for (size_t round = 0; round < 300; round++) {
        uint32_t size_bytes = 1 + (uint32_t)(test_random(&seed) % 2000), end = 0;
        AUTO_FREE uint8_t *bytes = xmalloc(size_bytes);
        for (uint32_t i = 0; i < size_bytes; i++)
            bytes[i] = (uint8_t)test_random(&seed);
        struct code_function function = {(uint32_t)(test_random(&seed) % size_bytes), size_bytes};
        frames_derive(&(struct code){machines[round % 3], 0x1000, bytes, size_bytes, &function, 1},
                      check_row, &end);
        assert_int_equal(end, size_bytes);
    }
}

static void keep_depth(void *context, uint32_t end, const struct frame_shape *shape) {
    if (shape && shape_has_record(&machine_x86_64, shape))
        *(int32_t *)context = shape->anchor_depth;
}

static void a_prologue_after_traps_begins_a_function_however_it_is_reached(void **state) {
    /* push %rcx; push 8(%rsp); jmp 1f; int3; 1: push %rbp; mov %rsp, %rbp; call *%rbx; ud2 */
    static const char bytes[] = "\x51\xff\x74\x24\x08\xeb\x01\xcc\x55\x48\x89\xe5\xff\xd3\x0f\x0b";
    struct code code = {&machine_x86_64, 0x1000, (const uint8_t *)bytes, sizeof(bytes) - 1};
    int32_t depth = 0;
    frames_derive(&code, keep_depth, &depth);
    assert_int_equal(depth, 16);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(assembly_without_cfi_has_its_callers_at_every_instruction),
        cmocka_unit_test(generated_code_has_its_callers_at_every_instruction),
        cmocka_unit_test(generated_code_that_cannot_be_read_is_right_or_truncated),
        cmocka_unit_test(derived_frames_are_those_that_the_compiler_described),
        cmocka_unit_test(any_bytes_are_covered_by_rows_in_order),
        cmocka_unit_test(a_prologue_after_traps_begins_a_function_however_it_is_reached),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
