/* What is new was written after the previous look. The file's mtime is the earliest that its last
 * line can have been written: it comes from a clock that lags. Each read starts a little before the
 * old end: if those bytes have changed, the file was rewritten, and is read again as a new edition.
 */
#include "runtime/perf_map_tail.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"

#define CHUNK_BYTES (2 * JIT_LINE_MAX_BYTES)
#define OVERLAP_BYTES (4 * KIB)
#define MAX_COVERING_LINES 100000

/* File times come from a clock that moves once a tick. */
#define COARSE_NS (10 * NS_PER_MSEC)

/* The tick can be late, as on a virtual CPU that is not running. The kernel makes up for that after
 * five of them. */
#define MAX_LAG_NS (10 * COARSE_NS)

/* Java writes its whole map within this time. */
#define MAX_DUMP_NS (5 * NS_PER_SEC)

/* What stdio writes at a time is a multiple of this. */
#define BUFFER_BYTES (4 * KIB)

/* For all maps of one ordinary user. Past the first, every line is taken to reuse an address, which
 * needs no memory. Past the second, no map is read further. */
#define USER_COVERING_BYTES (16 * MIB)
#define USER_MEMORY_BYTES (128 * MIB)

/* These problems are told apart by their addresses. */
static const char no_map[] = "there is no map of this generated code";
static const char stale[] = "the map is older than the process";
static const char no_room[] = "perfd's disk was full or too slow to store the map";

#define LOG_FULL "the map, with its rewrites, is over a quarter of the session's --max-size"
#define USER_LOGS_FULL "the maps of this user's processes are over half of the session's --max-size"
#define USER_MEMORY_FULL "the maps of this user's processes need over 128 MiB of perfd's memory"
#define TOO_LARGE "the map, with its rewrites, is over 512 MiB"
#define BAD_DUMP "the jitdump file is damaged, or of an unknown version"
#define HELD_BACK                                                                                  \
    "the jitdump file has no record for this code, or several that it could be; node holds its "   \
    "records back until it exits"
#define UNREADABLE "the map cannot be read"
_Static_assert(JIT_MAP_MAX_BYTES / MIB == 512, "TOO_LARGE states the limit");

/* When the last write to the map was, at the earliest and at the latest. */
struct write_time {
    int64_t since_ns, until_ns;
};

struct jit_tail jit_tail_of(int32_t pid, int64_t alive_ns, int64_t exec_ns) {
    return (struct jit_tail){.place = jit_place_of(pid, alive_ns),
                             .exec_ns = exec_ns,
                             .problem = "",
                             .map_fd = -1,
                             .dump_fd = -1,
                             .rewritten = true};
}

static void start_over(struct jit_tail *tail) {
    tail->position = tail->last.len = tail->covering_lines = 0;
    tail->in_long_line = tail->buffering = false;
    tail->rewritten = true;
    tail->seen.st_size = 0;
    space_unref(TAKE_PTR(tail->covered));
}

void jit_tail_close(struct jit_tail *tail) {
    start_over(tail);
    jit_place_close(&tail->place);
    closep(&tail->map_fd);
    tail->map_fd = -1;
    closep(&tail->dump_fd);
    tail->dump_fd = -1;
    jit_dump_free(&tail->dump);
    free(TAKE_PTR(tail->announced.path));
    buffer_free(&tail->last);
    vec_free(&tail->turns);
    table_free(&tail->probes.all);
}

size_t jit_tail_memory_bytes(const struct jit_tail *tail) {
    return (tail->covered ? tail->covering_lines * sizeof(struct space) : 0) +
           tail->dump.functions.cap * 4 * sizeof(uint64_t) +
           tail->probes.all.cap * (sizeof(struct probe) + 2 * sizeof(uint64_t));
}

void jit_tail_log_text(struct jit_tail *tail, enum jit_record_type type, int64_t time_ns,
                       const char *text) {
    AUTO(buffer_free) struct buffer record = {};
    jit_record_put(
        &record, &(struct jit_record){type, time_ns, time_ns, cursor_over(text, strlen(text) + 1)});
    shared_file_append(tail->log, &record);
}

static int64_t modified_ns(const struct stat *status) {
    return CLAMP(status->st_mtim.tv_sec, 0, INT64_MAX / NS_PER_SEC / 2) * NS_PER_SEC +
           status->st_mtim.tv_nsec - clock_offset_ns(CLOCK_REALTIME);
}

/* True if the line may cover an address that an earlier one did. */
static bool cover(struct jit_tail *tail, const struct jit_line *line) {
    if (tail->place.uid != 0 && tail->user_memory_bytes > USER_COVERING_BYTES)
        tail->covering_lines = MAX_COVERING_LINES;
    if (tail->assume_reuse || ++tail->covering_lines > MAX_COVERING_LINES) {
        space_unref(TAKE_PTR(tail->covered));
        return true;
    }
    struct mapping range = {line->start, line->start + line->size_bytes};
    const struct space *node = tail->covered;
    while (node && (range.end <= node->mapping.start || range.start >= node->mapping.end))
        node = range.start < node->mapping.start ? node->left : node->right;
    bool reused = node;
    struct space *wider = space_with(tail->covered, &range);
    space_unref(TAKE(tail->covered, wider));
    return reused;
}

static void put_lines(struct jit_tail *tail, struct buffer *records, int64_t since_ns,
                      int64_t until_ns, struct cursor lines) {
    bool first = tail->rewritten && records->len == 0;
    if (lines.left)
        jit_record_put(records, &(struct jit_record){first ? JIT_REWRITTEN : JIT_APPENDED, since_ns,
                                                     until_ns, lines});
}

/* Moves `text` past the whole lines. `dated` says that the last of them is the last write. */
static void log_lines(struct jit_tail *tail, char **text, const char *end,
                      struct write_time written, bool dated) {
    AUTO(buffer_free) struct buffer lines = {}, records = {};
    size_t first_end = 0, last_start = 0;
    bool turned = tail->rewritten;
    for (struct jit_line line; jit_line_next(text, end, &line);) {
        last_start = lines.len;
        jit_line_put(&lines, &line);
        first_end = first_end ?: lines.len;
        turned |= cover(tail, &line);
        if (tail->is_probed)
            probes_add(&tail->probes, line.start, line.start + line.size_bytes);
    }
    if (lines.len == 0)
        return;
    size_t split = tail->buffering ? first_end : dated ? last_start : lines.len;
    put_lines(tail, &records, tail->buffering ? tail->cut_ns : tail->looked_ns, written.until_ns,
              cursor_over(lines.data, split));
    put_lines(tail, &records, tail->buffering ? tail->flushed_ns : written.since_ns,
              written.until_ns, cursor_over(lines.data + split, lines.len - split));
    tail->begun_ns = tail->rewritten ? written.until_ns : tail->begun_ns;
    tail->written_ns = written.until_ns;
    if (turned) {
        vec_push(&tail->turns, tail->looked_ns);
        vec_push(&tail->turns, written.since_ns);
        vec_push(&tail->turns, written.until_ns);
    }
    shared_file_append(tail->log, &records);
    tail->rewritten = false;
    tail->served = SERVED_BY_MAP;
}

/* Returns 1 if there is more to read, or -ESTALE if the file was rewritten. */
static int read_chunk(struct jit_tail *tail, const struct stat *status, struct write_time written) {
    size_t overlap = tail->last.len;
    size_t fresh = MIN((uint64_t)status->st_size - tail->position, CHUNK_BYTES);
    AUTO_FREE char *bytes = xmalloc(overlap + fresh + 1);
    int r = file_read_at(tail->map_fd, bytes, overlap + fresh, tail->position - overlap);
    if (r == -ENODATA || (r == 0 && overlap && memcmp(bytes, tail->last.data, overlap) != 0))
        return -ESTALE;
    if (r < 0)
        return r;

    bool at_end = tail->position + fresh == (uint64_t)status->st_size;
    char *start = bytes + overlap, *end = start + fresh, *newline = memrchr(start, '\n', fresh);
    char *stop = newline ? newline + 1 : start;
    bool long_line = (size_t)(end - stop) > JIT_LINE_MAX_BYTES || (tail->in_long_line && !newline);
    size_t taken = (size_t)((long_line ? end : stop) - start);
    AUTO(buffer_free) struct buffer last = {}; /* copied now, as parsing changes the text */
    size_t kept = MIN(overlap + taken, OVERLAP_BYTES);
    buffer_put(&last, start + taken - kept, kept);

    char *text = tail->in_long_line && newline ? (char *)memchr(start, '\n', fresh) + 1 : start;
    log_lines(tail, &text, end, written, at_end && stop == end && status->st_size % BUFFER_BYTES);
    last = TAKE(tail->last, last);
    tail->in_long_line = long_line;
    tail->position += taken;
    tail->read_bytes += taken;
    return !at_end;
}

/* A writer may append to the stale file, so what it holds is stepped over. */
static const char *skip_stale(struct jit_tail *tail, const struct stat *status) {
    start_over(tail);
    size_t kept = MIN((size_t)status->st_size, OVERLAP_BYTES);
    if (file_read_at(tail->map_fd, buffer_room(&tail->last, kept), kept,
                     (uint64_t)status->st_size - kept) == 0) {
        tail->last.len = kept;
        tail->position = (uint64_t)status->st_size;
        tail->seen = *status;
    }
    return stale;
}

/* The limit that `unread_bytes` more of the map would pass, or NULL. */
static const char *limit_passed(struct jit_tail *tail, uint64_t unread_bytes) {
    uint64_t highest_bytes = tail->max_bytes;
    uint64_t user_bytes = shared_file_charge(tail->log, tail->place.uid, &highest_bytes);
    bool is_root = tail->place.uid == 0;
    return unread_bytes > JIT_MAP_MAX_BYTES - tail->read_bytes            ? TOO_LARGE
           : shared_file_size(tail->log) + unread_bytes > tail->max_bytes ? LOG_FULL
           : !is_root && user_bytes + unread_bytes > 2 * highest_bytes    ? USER_LOGS_FULL
           : !is_root && tail->user_memory_bytes > USER_MEMORY_BYTES      ? USER_MEMORY_FULL
                                                                          : NULL;
}

/* Reuse can no longer be seen, so an empty edition ends the names that are known. */
static const char *give_up(struct jit_tail *tail, const char *limit) {
    int64_t time_ns =
        tail->served == SERVED_BY_DUMP ? tail->dump.latest_ns ?: tail->looked_ns : tail->looked_ns;
    jit_tail_log_text(tail, JIT_REWRITTEN, time_ns, "");
    vec_push(&tail->turns, time_ns);
    jit_dump_free(&tail->dump);
    start_over(tail);
    table_free(&tail->probes.all);
    tail->probes = (struct probes){};
    tail->given_up_bytes = tail->max_bytes;
    return tail->given_up = limit;
}

static bool is_unchanged(const struct stat *a, const struct stat *b) {
    return a->st_size == b->st_size && memcmp(&a->st_mtim, &b->st_mtim, sizeof(a->st_mtim)) == 0;
}

static struct write_time time_write(const struct jit_tail *tail, const struct stat *status) {
    int64_t stamp_ns = modified_ns(status), now_ns = monotonic_ns();
    int64_t latest_ns = stamp_ns + MAX_LAG_NS + (status->st_mtim.tv_nsec ? 0 : NS_PER_SEC);
    /* A write sets the mtime before the size, so that may be the time of a line that is still to
     * come. SEEK_DATA waits for a write in progress. */
    struct stat after;
    lseek(tail->map_fd, 0, SEEK_DATA);
    if (fstat(tail->map_fd, &after) < 0 || !is_unchanged(status, &after) || stamp_ns > now_ns ||
        latest_ns <= tail->looked_ns)
        return (struct write_time){tail->looked_ns, now_ns};
    return (struct write_time){MAX(stamp_ns, tail->looked_ns), MIN(latest_ns, now_ns)};
}

/* The lines to come are dated back to these instants, so samples must be told apart by them now. */
static void note_buffering(struct jit_tail *tail, const struct stat *status, bool is_first,
                           struct write_time written) {
    tail->cut_ns = is_first ? 0 : tail->buffering ? tail->flushed_ns : tail->looked_ns;
    tail->flushed_ns = written.since_ns;
    tail->buffering = status->st_size && (tail->position < (uint64_t)status->st_size ||
                                          status->st_size % BUFFER_BYTES == 0);
    if (tail->buffering) {
        vec_push(&tail->turns, tail->cut_ns);
        vec_push(&tail->turns, tail->flushed_ns);
    }
}

/* This and the next return the problem, or "". */
static const char *read_map(struct jit_tail *tail, int64_t ended_ns) {
    struct stat status;
    if (fstat(tail->map_fd, &status) < 0)
        return UNREADABLE;
    int64_t written_ns = modified_ns(&status);
    if (tail->rewritten && written_ns < MAX(tail->place.started_ns, tail->exec_ns) - COARSE_NS)
        return skip_stale(tail, &status);
    if (is_unchanged(&status, &tail->seen))
        return "";
    bool same_size = status.st_size == tail->seen.st_size;
    if ((same_size && tail->rewritten) || (uint64_t)status.st_size < tail->position)
        start_over(tail);

    bool after_end = written_ns > ended_ns;
    bool is_first = tail->rewritten;
    struct write_time written = time_write(tail, &status);
    int r = 1;
    for (int rewrites = 0; r > 0;) {
        if (tail->rewritten && after_end)
            return tail->problem; /* by whatever has the id now */
        const char *limit = limit_passed(tail, (uint64_t)status.st_size - tail->position);
        if (limit)
            return give_up(tail, limit);
        if (!shared_file_await_log_room(tail->log))
            return no_room;
        r = read_chunk(tail, &status, written);
        if (r == -ESTALE) {
            start_over(tail);
            r = rewrites++ == 0 ? 1 : r;
        }
    }
    if (r == 0 && !same_size)
        note_buffering(tail, &status, is_first, written);
    if (r == 0)
        tail->seen = status;
    return r == 0 ? "" : UNREADABLE;
}

static const char *explain(int code) {
    return code == -ENOENT  ? no_map
           : code == -ESRCH ? "the process had gone before its map could be opened"
           : code == -EACCES || code == -EPERM
               ? "perfd may not open the map: it needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
               : UNREADABLE;
}

static const char *look_at_map(struct jit_tail *tail, int64_t ended_ns) {
    /* First the file that is open, which may have been deleted or replaced since it grew. */
    const char *problem = tail->map_fd >= 0 ? read_map(tail, ended_ns) : NULL;
    struct stat status;
    AUTO_CLOSE int found = jit_place_find(&tail->place, &status);
    /* An agent may add to Java's map as code comes, and such a map tells of reuse by itself. */
    tail->is_probed = streq(jit_place_advice(&tail->place), JIT_JAVA_ADVICE) &&
                      tail->written_ns - tail->begun_ns < MAX_DUMP_NS;
    if (found < 0)
        return problem ?: explain(found);
    if (problem && (tail->given_up ||
                    (status.st_dev == tail->seen.st_dev && status.st_ino == tail->seen.st_ino)))
        return problem;
    const char *refusal = jit_place_refusal(&tail->place, &status);
    if (refusal)
        return refusal;

    int fd = open(path_of_fd(found).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return explain(-errno);
    closep(&tail->map_fd);
    tail->map_fd = fd;
    tail->opened = true;
    tail->seen = status;
    start_over(tail);
    return read_map(tail, ended_ns);
}

static int read_dump_at(void *tail, void *out, size_t size_bytes, uint64_t position) {
    return file_read_at(((struct jit_tail *)tail)->dump_fd, out, size_bytes, position);
}

static const char *read_dump(struct jit_tail *tail) {
    struct stat status;
    if (fstat(tail->dump_fd, &status) < 0)
        return UNREADABLE;
    struct jit_dump_file file = {read_dump_at, tail, (uint64_t)status.st_size,
                                 tail->place.started_ns - COARSE_NS, monotonic_ns()};
    int r = 1;
    while (r > 0) {
        if (!shared_file_await_log_room(tail->log))
            return no_room;
        AUTO(buffer_free) struct buffer records = {};
        int64_t latest_ns = tail->dump.latest_ns;
        uint64_t position = tail->dump.position;
        r = jit_dump_read(&tail->dump, &file, &records);
        /* One that was rewritten has been read from its start. */
        position = tail->dump.position < position ? 0 : position;
        uint64_t read_bytes = MAX(tail->dump.position - position, r > 0 ? CHUNK_BYTES / 2 : 0);
        tail->read_bytes = MIN(tail->read_bytes + read_bytes, JIT_MAP_MAX_BYTES);
        const char *limit =
            tail->read_bytes == JIT_MAP_MAX_BYTES ? TOO_LARGE : limit_passed(tail, records.len);
        if (limit) {
            tail->dump.latest_ns = latest_ns;
            return give_up(tail, limit);
        }
        if (records.len) {
            tail->served = SERVED_BY_DUMP;
            shared_file_append(tail->log, &records);
        }
    }
    if (r == -EBADMSG)
        return tail->served == SERVED_BY_DUMP ? give_up(tail, BAD_DUMP) : BAD_DUMP;
    return r < 0 ? UNREADABLE : HELD_BACK;
}

/* Returns the problem, or NULL if it has no such file. */
static const char *open_dump(struct jit_tail *tail) {
    struct stat status;
    AUTO_CLOSE int found = jit_place_find_dump(&tail->place, &tail->announced, &status);
    if (found < 0)
        return found == -ENOENT ? NULL : explain(found);
    const char *refusal = jit_place_refusal(&tail->place, &status);
    if (refusal)
        return refusal;
    int fd = open(path_of_fd(found).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return explain(-errno);
    closep(&tail->dump_fd);
    tail->dump_fd = fd;
    free(TAKE_PTR(tail->announced.path));
    return NULL;
}

static const char *look(struct jit_tail *tail, int64_t ended_ns) {
    const char *problem = tail->served == SERVED_BY_DUMP ? "" : look_at_map(tail, ended_ns);
    if (tail->served == SERVED_BY_MAP || tail->given_up || problem == no_room)
        return problem;
    const char *refusal = tail->announced.path ? open_dump(tail) : NULL;
    if (tail->dump_fd < 0)
        return refusal ?: problem;
    tail->is_probed = false;
    return read_dump(tail);
}

/* Lines that have just been read are taken to describe the code as it is now. */
static void log_evictions(struct jit_tail *tail, bool after_lines) {
    AUTO(buffer_free) struct buffer lines = {}, record = {};
    if (after_lines)
        tail->probes.due_ns = 0;
    int64_t since_ns = probes_compare(&tail->probes, tail->place.pid, &lines);
    if (lines.len == 0)
        return;
    int64_t until_ns = after_lines ? tail->written_ns : monotonic_ns();
    jit_record_put(&record, &(struct jit_record){JIT_REPLACED, since_ns, until_ns,
                                                 cursor_over(lines.data, lines.len)});
    shared_file_append(tail->log, &record);
    vec_push(&tail->turns, since_ns);
    vec_push(&tail->turns, until_ns);
}

bool jit_tail_look(struct jit_tail *tail, int64_t now_ns, int64_t ended_ns) {
    int64_t written_ns = tail->written_ns;
    if (tail->max_bytes > tail->given_up_bytes)
        tail->given_up = NULL;
    const char *limit = tail->given_up ? NULL : limit_passed(tail, 0);
    const char *problem = limit ? give_up(tail, limit) : tail->given_up ?: look(tail, ended_ns);
    tail->is_probed &= !tail->given_up;
    bool is_read = problem != no_room;
    if (is_read && tail->is_probed && ended_ns == INT64_MAX && jit_place_is_alive(&tail->place))
        log_evictions(tail, tail->written_ns != written_ns);
    if (!streq(problem, tail->problem)) {
        AUTO_FREE char *text = problem == no_map || problem == stale
                                   ? xasprintf("%s; %s", problem, jit_place_advice(&tail->place))
                                   : xstrdup(problem);
        jit_tail_log_text(tail, JIT_PROBLEM, now_ns, text);
        tail->problem = problem;
    }
    if (is_read)
        tail->looked_ns = now_ns;
    return is_read;
}
