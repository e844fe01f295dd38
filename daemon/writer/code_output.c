#include "writer/code_output.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "store/layout.h"
#include "store/lease.h"
#include "writer/state_dir.h"

void code_addition_free(struct code_addition *addition) {
    free(addition->key);
    code_pieces_free(&addition->pieces);
}

/* What a failed write left behind is no whole record, and the next write covers it. */
static void append(struct state_dir *state, int fd, const struct code_addition *addition) {
    struct stat status;
    if (fstat(fd, &status) < 0 || (uint64_t)status.st_size >= addition->max_bytes)
        return;
    size_t size_bytes = (size_t)status.st_size;
    void *stored = size_bytes ? mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (stored == MAP_FAILED)
        return;
    AUTO(table_free) code_offsets known = {};
    size_t end = code_file_list(cursor_over(stored, size_bytes), &known);
    if (stored)
        munmap(stored, size_bytes);

    AUTO(vec_free) struct code_pieces borrowed = {};
    vec_foreach(piece, &addition->pieces.all)
        if (!table_find(&known, &piece->offset))
            vec_push(&borrowed.all, *piece);
    AUTO(buffer_free) struct buffer records = {};
    code_file_put(&borrowed, addition->readers, &records);
    if (records.len && state_dir_take(state, records.len) >= 0 &&
        (lseek(fd, (off_t)end, SEEK_SET) < 0 || file_write_all(fd, records.data, records.len) < 0))
        state_dir_give(state, records.len);
}

void code_output_store(struct state_dir *state, int images_fd, const struct code_addition *addition,
                       int64_t start_usec) {
    AUTO_FREE char *name = xasprintf("%s" CODE_FILE_SUFFIX, table_name_of_key(addition->key));
    AUTO_CLOSE int fd =
        addition->pieces.all.len ? openat(images_fd, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd >= 0)
        append(state, fd, addition);
    lease_renew(images_fd, name, start_usec);
}
