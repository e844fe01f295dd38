/* The main() of a target that is built without libFuzzer. It runs each file that it is given. */
#include "base/file.h"
#include "fuzz.h"

#define INPUT_MAX_BYTES GIB

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        AUTO(buffer_free) struct buffer input = {};
        require(file_read(AT_FDCWD, argv[i], INPUT_MAX_BYTES, &input) >= 0, "%s", argv[i]);
        LLVMFuzzerTestOneInput((const uint8_t *)buffer_text(&input), input.len);
    }
    return 0;
}
