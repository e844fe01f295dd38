#include "runtime/ruby/ruby.h"
#include "runtime_target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    return fuzz_runtime(&ruby_ops, NULL, data, size_bytes);
}
