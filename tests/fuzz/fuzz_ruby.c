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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    return fuzz_runtime(&ruby_ops, prepare, data, size_bytes);
}
