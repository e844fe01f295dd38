#include "perfdata/file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

#define SPOOL_BYTES MIB

static int check_magic(const struct data *data, const uint8_t *start, size_t size_bytes,
                       struct error *err) {
    static const struct {
        const char *magic, *problem;
    } kinds[] = {
        {"PERFILE2", NULL},
        {"2ELIFREP", "has the other byte order: it was recorded on a big-endian machine"},
        {"PERFFILE", "is in the first perf.data format, which is too old to be read"},
        {"ELIFFREP", "has the other byte order: it was recorded on a big-endian machine"},
    };
    const char *problem = size_bytes
                              ? "is not a perf.data file, a snapshot file or a session's directory"
                              : "is empty";
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (size_bytes >= 8 && memcmp(start, kinds[i].magic, 8) == 0)
            problem = kinds[i].problem;
    if (!problem && size_bytes < DATA_PIPE_HEADER_BYTES)
        problem = "is cut short within its header";
    return problem ? error_set(err, ERROR_FAILED, "%s %s", data->name, problem) : 0;
}

/* Returns how many bytes there were. */
static ssize_t read_up_to(int fd, uint8_t *out, size_t size_bytes) {
    size_t done = 0;
    while (done < size_bytes) {
        ssize_t count = read(fd, out + done, size_bytes - done);
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(count, 0);
    }
    return (ssize_t)done;
}

/* The file form keeps what is needed to read its samples after them, so one that comes through a
 * pipe is first copied to a file without a name. */
static int spool(struct data *data, struct data_part *part, const uint8_t *start,
                 struct error *err) {
    const char *directory = NULL;
    AUTO_CLOSE int fd = file_open_scratch(&directory);
    AUTO_FREE uint8_t *bytes = xmalloc(SPOOL_BYTES);
    int r = fd < 0 ? fd : file_write_all(fd, start, DATA_PIPE_HEADER_BYTES);
    part->end = DATA_PIPE_HEADER_BYTES;
    for (ssize_t count; r >= 0 && (count = read_up_to(part->fd, bytes, SPOOL_BYTES));) {
        r = count < 0 ? (int)count : file_write_all(fd, bytes, (size_t)count);
        part->end += (uint64_t)count;
    }
    if (r < 0)
        return error_errno(err, r, "cannot copy %s to %s; name the file with -i, or set TMPDIR",
                           data->name, directory);
    closep(&part->fd);
    part->fd = TAKE_FD(fd);
    data->is_pipe = false;
    return 0;
}

/* Takes over `fd`. */
static int add_part(struct data *data, int fd, struct stat *ret_status) {
    if (fd < 0)
        return -errno;
    struct data_part *part = vec_push(&data->parts, {.fd = fd, .end = UINT64_MAX});
    if (fstat(fd, ret_status) < 0)
        return -errno;
    if (S_ISREG(ret_status->st_mode)) {
        part->end = (uint64_t)ret_status->st_size;
        int64_t seconds = CLAMP(ret_status->st_mtim.tv_sec, 0, INT64_MAX / NS_PER_SEC - 1);
        data->modified_ns =
            MAX(data->modified_ns, seconds * NS_PER_SEC + ret_status->st_mtim.tv_nsec);
    }
    return 0;
}

static int add_member(struct data *data, int dir_fd, const char *name) {
    struct stat status = {};
    int r =
        add_part(data, openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), &status);
    return r < 0 || S_ISREG(status.st_mode) ? r : -EINVAL;
}

static int add_writers(struct data *data, int dir_fd, struct error *err) {
    AUTO(closedirp) DIR *dir = file_open_dir(dir_fd, ".");
    if (!dir)
        return error_errno(err, errno, "cannot list %s", data->name);
    unsigned long count = 1;
    for (const char *name; (name = file_next_name(dir));) {
        const char *number = after_prefix(name, "data.");
        if (number && number[0] && number[strspn(number, "0123456789")] == '\0')
            count = MAX(count, MIN(strtoul(number, NULL, 10), DATA_MAX_PARTS) + 1);
    }
    if (count > DATA_MAX_PARTS)
        return error_set(err, ERROR_LIMIT, "%s has more than %d data files", data->name,
                         DATA_MAX_PARTS);
    for (unsigned long i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof(name), "data.%lu", i);
        int r = add_member(data, dir_fd, name);
        if (r == -ENOENT)
            data->flaws |= DATA_CUT_SHORT;
        else if (r < 0)
            return error_errno(err, r, "cannot read %s/%s", data->name, name);
    }
    return 0;
}

static int read_header(struct data *data, struct error *err) {
    struct data_part *part = data->parts.items;
    struct data_header *header = &data->header;
    uint8_t start[DATA_PIPE_HEADER_BYTES] = {};
    ssize_t count = data->is_pipe ? read_up_to(part->fd, start, sizeof(start))
                                  : pread(part->fd, start, sizeof(start), 0);
    if (count < 0)
        return error_errno(err, errno, "cannot read %s", data->name);
    int r = check_magic(data, start, (size_t)count, err);
    if (r < 0)
        return r;
    if (load_u64(start, 1) == DATA_PIPE_HEADER_BYTES) {
        part->start = DATA_PIPE_HEADER_BYTES;
        data->streamed = true;
        return 0;
    }
    if (load_u64(start, 1) < DATA_FILE_HEADER_BYTES)
        return error_set(err, ERROR_FAILED, "%s is damaged: its header has an impossible size",
                         data->name);

    r = data->is_pipe ? spool(data, part, start, err) : 0;
    if (r >= 0)
        r = data_header_read(header, part->fd, part->end, data->name, err);
    if (r < 0)
        return r;
    uint64_t end = header->unfinished ? part->end : header->data_offset + header->data_bytes;
    if (end > part->end)
        data->flaws |= DATA_CUT_SHORT;
    part->end = MIN(part->end, end);
    part->start = MIN(header->data_offset, part->end);
    data->streamed = data_header_has(header, DATA_FEATURE_COMPRESSED);
    return 0;
}

int data_open(struct data *data, int fd, const char *name, struct error *err) {
    *data = (struct data){.name = xstrdup(name)};
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(err, errno, "cannot read %s", name);
    bool is_directory = S_ISDIR(status.st_mode);
    data->is_pipe = !is_directory && !S_ISREG(status.st_mode);
    int r = is_directory ? add_member(data, fd, "data")
                         : add_part(data, fcntl(fd, F_DUPFD_CLOEXEC, 0), &status);
    if (r == -ENOENT || r == -EINVAL)
        return error_set(err, ERROR_FAILED,
                         "%s is not a session's directory, nor one from perf record --threads",
                         name);
    r = r < 0 ? error_errno(err, r, "cannot read %s", name) : read_header(data, err);
    if (r >= 0 && data_header_has(&data->header, DATA_FEATURE_DIRECTORY))
        r = is_directory ? add_writers(data, fd, err)
                         : error_set(err, ERROR_FAILED,
                                     "%s is only the header of a recording made with --threads; "
                                     "give the directory that holds it",
                                     name);
    if (r < 0 || data->is_pipe)
        return r;
    vec_foreach(part, &data->parts) {
        data->total_bytes += part->end - part->start;
        r = data->streamed ? 0 : data_part_map(part);
        if (r < 0)
            return error_errno(err, r, "cannot map %s", name);
    }
    return 0;
}

void data_close(struct data *data) {
    vec_foreach(part, &data->parts) {
        if (part->bytes)
            munmap((void *)part->bytes, part->mapped_bytes);
        closep(&part->fd);
    }
    vec_free(&data->parts);
    data_header_free(&data->header);
    free(data->name);
}
