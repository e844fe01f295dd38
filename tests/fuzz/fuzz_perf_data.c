/* perf.data, through a whole query. The input is a question's number, whose high bit asks for a
 * pipe, and the recording. Its files are looked for under the working directory. */
#include "base/file.h"
#include "bundle.h"
#include "query/sources/perf_source.h"
#include "questions.h"

#define PIPE_BYTES (64 * KIB)

static int pipe_of(struct cursor contents) {
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0, "no pipe");
    AUTO_CLOSE int writer = ends[1];
    require(fcntl(writer, F_SETPIPE_SZ, PIPE_BYTES) >= 0, "the pipe is too small");
    file_write_all(writer, contents.at, MIN(contents.left, PIPE_BYTES));
    return ends[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct cursor input = cursor_over(data, size_bytes);
    uint8_t question = cursor_u8(&input);
    AUTO_CLOSE int fd = question & AS_PIPE ? pipe_of(input) : file_of(input);
    struct input_options options = {.symfs = ".", .kallsyms = "kallsyms", .jobs = 1};
    AUTO(source_freep) struct source *source = NULL;
    if (perf_source_open(fd, "the input", &options, &source, NULL) >= 0)
        put_question(source, question & ~AS_PIPE);
    return 0;
}
