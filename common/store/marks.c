#include "store/marks.h"

#include <ctype.h>

#include "base/text.h"
#include "base/words.h"
#include "store/layout.h"

static int compare_marks(const void *a, const void *b, void *context) {
    const struct catalog_mark *left = a, *right = b;
    return COMPARE(left->time_usec, right->time_usec) ?: strcmp(left->name, right->name);
}

int marks_read(struct tree *tree, int64_t since_usec, int64_t until_usec, struct catalog *marks,
               struct error *err) {
    AUTO(tree_file_release) struct tree_file file = {};
    AUTO(block_reader_free) struct block_reader reader = {};
    int r = tree->ops->open(tree, MARKS_FILE, &file);
    if (r < 0)
        return r == -ENOENT ? 0 : error_errno(err, r, "cannot read the session's marks");
    r = catalog_read(marks, file.bytes, &reader, err);
    size_t kept = 0;
    vec_foreach(mark, &marks->marks) {
        if (mark->time_usec >= since_usec && mark->time_usec <= until_usec && kept < MARKS_MAX)
            marks->marks.items[kept++] = *mark;
    }
    marks->marks.len = kept;
    vec_sort(&marks->marks, compare_marks, NULL);
    return r;
}

void marks_encode(const struct catalog *marks, struct buffer *out) {
    AUTO(buffer_free) struct buffer records = {};
    AUTO(buffer_free) struct buffer record = {};
    vec_foreach(mark, &marks->marks) {
        record.len = 0;
        buffer_put_zigzag(&record, mark->time_usec);
        buffer_put_string(&record, mark->name);
        buffer_put_varint(&records, RECORD_MARK);
        buffer_put_varint(&records, record.len);
        buffer_put(&records, record.data, record.len);
    }
    struct block_writer writer = {};
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    block_file_add(&writer, zstd, BLOCK_RECORDS, 0, 0, &records, out);
    block_file_close(&writer, zstd, out);
    ZSTD_freeCCtx(zstd);
}

int mark_name_parse(const char *text, char **ret, struct error *err) {
    scan_spaces(&text);
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    if (length == 0 || length > MARK_NAME_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "a mark's name has from 1 to %d bytes, not %zu",
                         MARK_NAME_MAX_BYTES, length);
    AUTO_FREE char *name = xasprintf("%.*s", (int)length, text);
    AUTO(buffer_free) struct buffer shown = {};
    text_append_printable(&shown, name);
    if (!streq(buffer_text(&shown), name))
        return error_set(err, ERROR_INVALID,
                         "a mark's name is UTF-8 without control characters, which '%s' is not",
                         buffer_text(&shown));
    if (strchr(name, '~'))
        return error_set(err, ERROR_INVALID,
                         "a mark's name cannot have a ~, since NAME~1 means the last but one");
    int hour;
    if (scan_char(&text, '@') || (scan_digits(&text, 1, 2, &hour) && scan_char(&text, ':')))
        return error_set(err, ERROR_INVALID, "'%s' starts as a time does; choose another name",
                         name);
    *ret = TAKE_PTR(name);
    return 0;
}
