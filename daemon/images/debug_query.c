/* Where to look next depends on what a file says, and the sandbox can open nothing. So the
 * inspector searches first, with each look inside a file left to a sandboxed child of its own, and
 * shuts itself in only when it holds all that it needs. */
#include "images/debug_query.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "base/cursor.h"
#include "base/file.h"
#include "images/sandbox.h"

#define CONFINED_MAX_BYTES (16 * MIB)

/* The addresses follow, and then the pieces, the path and the table's key. */
struct batch_header {
    uint64_t count, pieces_bytes;
    struct build_id build_id;
    struct debug_link link;
    uint32_t uid;
    uint8_t wants_lines, debuginfod, is_restricted, job, skips_symbols;
};

static int write_batch(int fd, const struct resolver_batch *batch) {
    const struct debug_search *search = &batch->search;
    struct batch_header header = {batch->count,         batch->pieces_bytes,   search->build_id,
                                  search->link,         search->uid,           search->wants_lines,
                                  search->debuginfod,   search->is_restricted, batch->job,
                                  search->skips_symbols};
    AUTO(buffer_free) struct buffer bytes = {};
    buffer_put(&bytes, &header, sizeof(header));
    buffer_put(&bytes, batch->addresses, batch->count * sizeof(uint64_t));
    buffer_put(&bytes, batch->pieces, batch->pieces_bytes);
    buffer_put_string(&bytes, search->path ?: "");
    buffer_put_string(&bytes, search->table_key ?: "");
    int r = file_write_all(fd, bytes.data, bytes.len);
    return r == 0 && lseek(fd, 0, SEEK_SET) < 0 ? -errno : r;
}

static int resolve(void *stuck, const struct resolver_batch *batch, struct buffer *out,
                   struct error *err) {
    AUTO_CLOSE int batch_fd = memfd_create("batch", MFD_CLOEXEC);
    AUTO_CLOSE int answer_fd = memfd_create("answer", MFD_CLOEXEC);
    int r = batch_fd < 0 || answer_fd < 0 ? -errno : write_batch(batch_fd, batch);
    if (r < 0)
        return error_errno(err, r, "the inspector cannot be started");
    struct launcher launcher = {stuck, batch->observer ? batch->observer->cancelled : NULL,
                                DEBUG_QUERY_LIMIT_SECONDS * NS_PER_SEC, batch->search.debuginfod};
    r = launcher_run(&launcher, &(struct subject){SOURCE_DEBUG, .fd = batch_fd}, answer_fd, err);
    if (r < 0)
        return r;
    r = lseek(answer_fd, 0, SEEK_SET) < 0
            ? -errno
            : file_read_fd(answer_fd, DEBUG_QUERY_MAX_ANSWER_BYTES, out);
    return r < 0 ? error_errno(err, r, "the inspector's answer cannot be read") : 0;
}

struct debug_resolver debug_queries_resolver(struct debug_queries *debug_queries) {
    return (struct debug_resolver){resolve, &debug_queries->stuck};
}

void debug_queries_free(struct debug_queries *debug_queries) {
    vec_free(&debug_queries->stuck.pids);
}

int debug_query_confine(debug_parser *parser, int fd, const void *argument, struct buffer *out) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    pid_t parent = getpid(), pid = fork();
    if (pid == 0) {
        /* The child is left nothing but the file and the pipe. */
        if (dup2(fd, STDIN_FILENO) < 0 || dup2(ends[1], STDOUT_FILENO) < 0)
            _exit(EXIT_FAILURE);
        closefrom(STDERR_FILENO); /* which, unlike close_range(), works before Linux 5.9 */
        _exit(sandbox_enter(parent, file_size_or_zero(STDIN_FILENO), NULL) < 0 ||
              parser(STDIN_FILENO, argument, out) < 0 ||
              file_write_all(STDOUT_FILENO, out->data, out->len) < 0);
    }
    close(ends[1]);
    int r = file_read_fd(ends[0], CONFINED_MAX_BYTES, out), status = 0;
    close(ends[0]);
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0 || r < 0) {
        out->len = 0;
        return -ENOEXEC;
    }
    return 0;
}

static int enter_sandbox(void *parent, uint64_t input_bytes, struct error *err) {
    return sandbox_enter(*(pid_t *)parent, input_bytes, err);
}

int debug_query_answer(pid_t parent, struct buffer *out, struct error *err) {
    close(INSPECTOR_ROOT_FD);
    AUTO(buffer_free) struct buffer bytes = {};
    int r = file_read_fd(STDIN_FILENO, GIB, &bytes);
    struct cursor in = cursor_over(bytes.data, bytes.len);
    struct batch_header header;
    cursor_read(&in, &header, sizeof(header));
    const uint64_t *addresses = cursor_take_array(&in, header.count, sizeof(uint64_t));
    const void *pieces = cursor_take(&in, header.pieces_bytes);
    struct debug_search search = {
        .path = cursor_string(&in),
        .build_id = header.build_id,
        .link = header.link,
        .wants_lines = header.wants_lines,
        .code_fd = -1,
        .is_restricted = header.is_restricted,
        .uid = header.uid,
        .root_fd = -1,
        .debuginfod = header.debuginfod,
        .confine = debug_query_confine,
        .skips_symbols = header.skips_symbols,
    };
    search.table_key = cursor_string(&in);
    if (r < 0 || in.failed)
        return error_set(err, ERROR_FAILED, "the inspector cannot read what it is asked");
    struct resolver_batch batch = {search,     addresses, header.count,       NULL,
                                   header.job, pieces,    header.pieces_bytes};
    return resolver_answer(&batch, &(struct resolver_sandbox){enter_sandbox, &parent}, out, err);
}
