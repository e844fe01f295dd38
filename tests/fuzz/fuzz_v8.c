#include "runtime/v8/v8.h"
#include "runtime_target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    return fuzz_runtime(&v8_ops, NULL, data, size_bytes);
}
