#include "runtime/ruby/ruby.h"
#include "runtime/ruby/ruby_probe.h"
#include "runtime_target.h"

static int prepare(struct runtime_process *process, struct cursor *input) {
    struct ruby *ruby = process->state;
    *ruby = (struct ruby){
        .layout = ruby_layout_of(1 + cursor_u8(input) % 4),
        .context_slot = 0x900000,
        .symbols = 0x901000,
        .basic_object = 0x902000,
        .vm = 0x903000,
        .exec_start = 0x400000,
        .exec_end = 0x80000000,
    };
    ruby_probe_build(process->probe, ruby);
    require(probe_finish(process->probe), "the probe is too long");
    return 0;
}

#define CODE 0x10000
#define CODE_WORDS 100

#define PUT_WORDS(out, ...)                                                                        \
    buffer_put(out, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static void put_text(struct buffer *out, const char text[static 8]) {
    PUT_WORDS(out, RUBY_STRING | RUBY_STRING_IS_INTERNED, 8);
    buffer_put(out, text, 8);
}

static void put_method(struct buffer *out, uint64_t serial) {
    PUT_WORDS(out, RUBY_METHOD_ENTRY, serial, 0x90000000, RUBY_CLASS, RUBY_CLASS);
    put_text(out, "subtotal");
    put_text(out, "Checkout");
}

static void put_iseq(struct buffer *out, const struct ruby_layout *layout, const char *label) {
    uint8_t body[PROBE_WINDOW_BYTES] = {};
    memcpy(body + layout->body.code, &(uint64_t){CODE}, 8);
    memcpy(body + layout->body.lines, &(uint64_t){0x50000}, 8);
    memcpy(body + layout->body.ranks, &(uint64_t){0x60000}, 8);
    body[layout->body.code_words] = CODE_WORDS;
    body[layout->body.line_count] = 2;
    PUT_WORDS(out, RUBY_ISEQ, 0x40000);
    buffer_put(out, body, ruby_body_bytes(layout));
    PUT_WORDS(out, false, 24, 1, 2, 3);
    PUT_WORDS(out, 1, 1, 1, 1, 1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0);
    put_text(out, label);
    put_text(out, "store.rb");
}

/* An input with one sound sample: a method written in C, a block from eval, and a method. */
static void put_sound_input(struct buffer *out, uint8_t version) {
    const struct ruby_layout *layout = ruby_layout_of(1 + version % 4);
    AUTO(buffer_free) struct buffer probed = {};
    PUT_WORDS(&probed, 0, 0, 0, RUBY_FRAME_C_METHOD, 0x20000, 1, false);
    put_method(&probed, 1);
    PUT_WORDS(&probed, CODE + 8, 0x30000, RUBY_FRAME_BLOCK, 0x20001, 2, 0x40000, true);
    put_method(&probed, 2);
    put_iseq(&probed, layout, "x in sum");
    PUT_WORDS(&probed, CODE + 8ULL * CODE_WORDS, 0x30000, RUBY_FRAME_METHOD | RUBY_FRAME_ENTERS_VM,
              0x20000, 2, 0x40000, false);
    put_method(&probed, 2);
    put_iseq(&probed, layout, "subtotal");

    static const uint8_t kinds[] = {NATIVE_OTHER, NATIVE_RUNTIME, NATIVE_RUNTIME};
    buffer_put(out, (uint8_t[]){1, version, 1, ARRAY_LEN(kinds)}, 4);
    for (uint32_t i = 0; i < ARRAY_LEN(kinds); i++) {
        buffer_put(out, (uint32_t[]){0x400000 * (i % 2), 0x1000 + 64 * i, 0}, 12);
        buffer_put_u8(out, kinds[i]);
    }
    buffer_put_u8(out, (uint8_t)(probed.len / 8));
    buffer_put(out, probed.data, probed.len);
    buffer_put_u8(out, 0);
}

/* A fuzzer would not find a sound description by itself. So an input that begins with an odd byte
 * has changes to one, each a position and a byte, and then what the decoder reads. */
static int fuzz_changes(struct cursor input) {
    AUTO(buffer_free) struct buffer changed = {};
    put_sound_input(&changed, cursor_u8(&input));
    for (unsigned count = cursor_u8(&input) % 16; count && input.left; count--) {
        size_t position = cursor_u16(&input) % changed.len;
        changed.data[position] = cursor_u8(&input);
    }
    buffer_put(&changed, input.at, input.left);
    return fuzz_runtime(&ruby_ops, prepare, changed.data, changed.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    if (size_bytes && data[0] % 2)
        return fuzz_changes(cursor_over(data + 1, size_bytes - 1));
    return fuzz_runtime(&ruby_ops, prepare, data, size_bytes);
}
