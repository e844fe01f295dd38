/* A fuzzer would never guess a thread with frames, so this makes one for any version. The input
 * changes its bytes, both before the probe runs and before the decoder does. */
#include "runtime/python/frame_probe.h"
#include "runtime/python/python.h"
#include "runtime_target.h"

#define OBJECT_BYTES 0x100

enum {
    RUNTIME = 0x1000,
    INTERPRETER = 0x1100,
    THREAD = 0x1200,
    CFRAME = 0x1300,
    ROOT_CFRAME = 0x1400,
    FRAME = 0x1500,
    CALLER = 0x1600,
    MARK = 0x1700,
    CODE = 0x1800,
    NAME = 0x1900,
    LINES = 0x1a00,
    GLOBALS = 0x1b00,
    KEYS = 0x1c00, /* of both the module and the class */
    CLASS = 0x1d00,
    FUNCTION = 0x1e00,
    QUALIFIED_NAME = 0x1f00,
    END = 0x2000,
};

struct world {
    struct python_state state;
    struct probe probe;
    uint8_t memory[END - RUNTIME];
};

static bool read_world(void *context, uint64_t address, void *out, size_t size_bytes) {
    const struct world *world = context;
    if (address < RUNTIME || address > END || size_bytes > END - address)
        return false;
    memcpy(out, world->memory + (address - RUNTIME), size_bytes);
    return true;
}

static void put(struct world *world, uint64_t address, uint32_t value) {
    memcpy(world->memory + (address - RUNTIME), &value, sizeof(value));
}

static void set(struct world *world, uint64_t object, enum python_field field, uint32_t value) {
    put(world, object + world->state.layout.at[field], value);
}

static void put_str(struct world *world, uint64_t str, const char *text) {
    put(world, str + STR_LENGTH, (uint32_t)strlen(text));
    put(world, str + STR_STATE, STR_FORM_ASCII);
    memcpy(world->memory + (str + world->state.layout.at[STR_ASCII_DATA] - RUNTIME), text,
           strlen(text));
}

static void put_thread(struct world *world) {
    const struct python_layout *layout = &world->state.layout;
    bool is_object = python_has_frame_objects(layout);
    set(world, RUNTIME, RUNTIME_INTERPRETERS, INTERPRETER);
    set(world, INTERPRETER, INTERPRETER_THREADS, THREAD);
    set(world, THREAD, THREAD_ID, THREAD);
    set(world, THREAD, THREAD_FRAME, FRAME);
    set(world, THREAD, THREAD_CFRAME, CFRAME);
    set(world, CFRAME, CFRAME_FRAME, FRAME);
    set(world, CFRAME, CFRAME_PREVIOUS, ROOT_CFRAME);
    set(world, FRAME, FRAME_PREVIOUS, CALLER);
    set(world, CALLER, FRAME_PREVIOUS, layout->minor >= 12 ? MARK : 0);
    set(world, layout->minor >= 12 ? MARK : CALLER, FRAME_ENTRY,
        layout->at[FRAME_ENTRY_VALUE] ?: 1);
    for (uint64_t frame = FRAME; frame <= CALLER; frame += OBJECT_BYTES) {
        set(world, frame, FRAME_GLOBALS, GLOBALS);
        set(world, frame, FRAME_CODE, CODE);
        set(world, frame, FRAME_INSTRUCTION,
            8 + (is_object ? 0 : CODE + layout->at[CODE_HEADER_BYTES]));
    }
}

static void put_method(struct world *world) {
    set(world, CODE, CODE_VERSION, 1);
    put(world, CODE, 1);
    set(world, CODE, CODE_FIRST_LINE, 1);
    set(world, CODE, CODE_NAME, NAME);
    set(world, CODE, CODE_FILE, NAME);
    set(world, CODE, CODE_LINES, LINES);
    put_str(world, NAME, "total");
    put(world, LINES + OBJECT_SIZE, 8);
    put(world, LINES + BYTES_DATA, 0x01f001d8);

    set(world, GLOBALS, DICT_KEYS, KEYS);
    const uint32_t keys[] = {1, 8, 0, 0, 3, 0, 0, 0, NAME, 0, 0, CLASS, 0, NAME, FUNCTION};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        put(world, KEYS + 8 * i, keys[i]);
    put(world, CLASS + OBJECT_TYPE, CLASS);
    set(world, CLASS, TYPE_FLAGS, UINT32_MAX);
    set(world, CLASS, TYPE_DICT, GLOBALS);
    set(world, FUNCTION, FUNCTION_CODE, CODE);
    set(world, FUNCTION, FUNCTION_QUALIFIED_NAME, QUALIFIED_NAME);
    put_str(world, QUALIFIED_NAME, "Cart.total");
}

static int prepare(struct runtime_process *process, struct cursor *input) {
    static const struct runtime_access access = {read_world, read_world};
    struct world *world = process->state;
    struct python_layout *layout = &world->state.layout;
    size_t chosen = cursor_u8(input) % 8;
    /* What a version publishes is taken from the last that does not. */
    for (size_t row = 0; row <= chosen && python_layouts[row].minor; row++) {
        layout->minor = python_layouts[row].minor;
        for (size_t i = 0; i < PYTHON_FIELDS; i++)
            if (!python_layouts[row].published[i])
                layout->at[i] = python_layouts[row].at[i];
    }
    world->state.eval_loop.size_bytes = 1 << 16;
    put_thread(world);
    put_method(world);
    python_probe_build(process->probe, layout, RUNTIME);
    require(probe_finish(process->probe), "the probe is too long");
    world->probe = process->probe->probe;
    process->access = &access;
    process->context = world;
    return 0;
}

static void change(struct world *world, struct cursor changes) {
    while (changes.left) {
        size_t offset = cursor_u16(&changes) % sizeof(world->memory);
        world->memory[offset] = cursor_u8(&changes);
    }
}

/* A sample without a stack has its probe's output as the input gave it. */
static void walk(struct runtime_process *process, struct runtime_sample *sample,
                 struct runtime_stack *stack) {
    struct world *world = process->state;
    AUTO(buffer_free) struct buffer probed = {};
    if (world->probe.id && sample->stack.left) {
        struct probe_thread thread = {THREAD, NULL, read_world, world,
                                      cursor_u8(&sample->stack) & 1};
        change(world, sample->probed);
        sample->is_probe_cut |= !probe_run(&world->probe, &thread, &probed);
        sample->probed = cursor_over(probed.data, probed.len);
        change(world, sample->stack);
    }
    python_ops.walk(process, sample, stack);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct runtime_ops ops = python_ops;
    ops.state_bytes = sizeof(struct world);
    ops.walk = walk;
    return fuzz_runtime(&ops, prepare, data, size_bytes);
}
