#include "runtime/php/frame_probe.h"
#include "runtime/php/php.h"
#include "runtime_target.h"

/* The functions lie at addresses that one byte of a native frame's chooses between. */
static int prepare(struct runtime_process *process, struct cursor *input) {
    uint8_t flags = cursor_u8(input);
    struct php_build *build = process->state;
    *build = (struct php_build){
        .layout = php_layout_find(flags & 1 ? 20210902 : 20250925),
        .interpreter = {0, 64},
        .entries = {{64, 32}, {96, 32}, {128, 32}},
        .has_running_opline = flags & 2,
    };
    php_probe_build(process->probe, build);
    require(probe_finish(process->probe), "the probe is too long");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    return fuzz_runtime(&php_ops, prepare, data, size_bytes);
}
