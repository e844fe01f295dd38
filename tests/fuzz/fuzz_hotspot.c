#include "runtime/hotspot/hotspot.h"
#include "runtime_target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    return fuzz_runtime(&hotspot_ops, NULL, data, size_bytes);
}
