#include "runtime_target.h"

#include "runtime/runtime_store.h"
#include "runtime/wire.h"

#define MAX_NATIVES 32

/* Each read has a byte before it, which says how much of it is given. The rest is zeroes, so that a
 * large read does not use up the input. */
static bool read_next(void *context, uint64_t address, void *out, size_t size_bytes) {
    struct cursor *input = context;
    size_t given_bytes = 8 * (size_t)cursor_u8(input);
    memset(out, 0, size_bytes);
    cursor_read(input, out, MIN(MIN(given_bytes, size_bytes), input->left));
    return given_bytes && !input->failed;
}

static struct runtime_symbol find_symbol(void *context, const char *name) {
    uint8_t choice = cursor_u8(context);
    return (struct runtime_symbol){choice == UINT8_MAX ? 0 : 0x400000 + 4096 * (uint64_t)choice,
                                   4096};
}

static void walk(struct runtime_process *process, struct cursor *input) {
    struct native_frame natives[MAX_NATIVES];
    uint8_t flags = cursor_u8(input);
    struct runtime_sample sample = {1, natives, cursor_u8(input) % MAX_NATIVES, flags & 1};
    for (size_t i = 0; i < sample.native_count; i++) {
        natives[i] = (struct native_frame){.pc = cursor_u32(input)};
        natives[i].sp = cursor_u32(input);
        natives[i].fp = cursor_u32(input);
        natives[i].kind = cursor_u8(input) % (NATIVE_GENERATED + 1);
    }
    sample.probed = cursor_split(input, 8 * (size_t)cursor_u8(input));
    sample.is_probe_cut = flags & 2;
    sample.is_by_frame_pointers = flags & 8;
    sample.time_ns = flags & 16 ? INT64_MAX / 2 : 0;
    sample.stack = cursor_split(input, 8 * (size_t)cursor_u8(input));
    sample.stack_address = sample.native_count ? natives[0].sp - (flags & 128) : 0;
    for (size_t i = 0; flags & 4 && i < ARRAY_LEN(sample.registers); i++)
        sample.registers[i] = cursor_u32(input);

    AUTO(buffer_free) struct buffer entries = {}, definitions = {};
    struct runtime_stack stack = {process, &sample, &entries, &definitions};
    process->reads = process->read_bytes = 0;
    process->ops->walk(process, &sample, &stack);
    stack_finish(&stack);
    struct cursor cursor = cursor_over(entries.data, entries.len);
    for (struct stack_entry entry; stack_entry_take(&cursor, &entry);)
        require(entry.kind != ENTRY_FUNCTION || entry.numbers[0] < process->store->defined,
                "a frame names a function that was never defined");
    require(!cursor.failed, "the stack cannot be read back");
}

int fuzz_runtime(const struct runtime_ops *ops, prepare_fn prepare, const uint8_t *data,
                 size_t size_bytes) {
    static const struct runtime_access access = {read_next, read_next, find_symbol};
    struct cursor input = cursor_over(data, size_bytes);
    AUTO(runtime_store_free) struct runtime_store store = {};
    AUTO_FREE void *state = xcalloc(MAX(ops->state_bytes, 1), 1);
    struct probe_builder builder = {};
    struct runtime_process process = {ops,      state,   &builder, 0,     0x400000,
                                      0x800000, &access, &input,   &store};
    int r = prepare && cursor_u8(&input) ? prepare(&process, &input)
                                         : ops->detect(&process, &(struct error){});
    process.probe = NULL;
    while (r >= 0 && input.left)
        walk(&process, &input);
    return 0;
}
