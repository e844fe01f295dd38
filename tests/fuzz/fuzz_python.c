#include "runtime/python/python.h"
#include "runtime_target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    return fuzz_runtime(&python_ops, NULL, data, size_bytes);
}
