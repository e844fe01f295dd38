/* The input's first byte chooses between the common target, a script's source, Maglev's tables, and
 * changes to a process that is right to begin with, whose depths no fuzzer would guess. */
#include "../unit/v8_process.h"
#include "runtime/v8/call_sites.h"
#include "runtime/v8/source_index.h"
#include "runtime/v8/v8.h"
#include "runtime_target.h"

#define MAX_SAMPLES 8

static int prepare(struct runtime_process *process, struct cursor *input) {
    AUTO(v8_process_free) struct v8_process model;
    v8_process_init(&model);
    memcpy(process->state, &model.layout, sizeof(model.layout));
    return 0;
}

static void index_source(struct cursor input, bool is_wide) {
    AUTO(v8_source_index_free) struct v8_source_index index = {};
    v8_source_index_build(
        &index, (struct v8_characters){input.at, (uint32_t)(input.left >> is_wide), is_wide});
    vec_foreach(method, &index.methods)
        touch_text((const char *)index.names.data + method->class_name);
}

static void read_call_sites(struct cursor input) {
    uint32_t header[V8_SAFEPOINT_HEADER_BYTES / 4];
    struct v8_safepoints safepoints;
    struct v8_translated_frame frames[V8_MAX_INLINED_DEPTH];
    cursor_read(&input, header, sizeof(header));
    size_t size_bytes = v8_safepoints_begin(&safepoints, header);
    safepoints.entries = cursor_split(&input, size_bytes);
    for (struct v8_safepoint call; v8_safepoints_next(&safepoints, &call);)
        require(v8_translate(input, call.index, frames) <= V8_MAX_INLINED_DEPTH, "too many frames");
}

static void spoil(struct v8_process *process, struct cursor *input) {
    for (unsigned count = cursor_u8(input) % 16; count; count--) {
        size_t offset = cursor_u16(input) % process->used_bytes;
        process->memory[offset] ^= cursor_u8(input);
    }
}

static void sample_spoiled(struct cursor input) {
    AUTO(v8_process_free) struct v8_process process;
    v8_process_init(&process);
    for (int i = 0; i < MAX_SAMPLES && input.left; i++) {
        spoil(&process, &input);
        v8_process_probe(&process, cursor_u8(&input) & 1);
        spoil(&process, &input);
        free(v8_process_walk(&process));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct cursor input = cursor_over(data, size_bytes);
    uint8_t choice = cursor_u8(&input);
    if (choice % 4 == 0)
        return fuzz_runtime(&v8_ops, prepare, input.at, input.left);
    if (choice % 4 == 1)
        index_source(input, choice & 4);
    else if (choice % 8 == 2)
        read_call_sites(input);
    else
        sample_spoiled(input);
    return 0;
}
