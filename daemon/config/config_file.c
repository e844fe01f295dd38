#include "config/config_file.h"

#include "base/file.h"
#include "base/text.h"
#include "base/typed.h"

#define MAX_FILE_BYTES (4 * MIB)
#define MAX_LINE_BYTES 8192

int config_file_open(struct config_file *file, const char *path, struct error *err) {
    int r = file_read(AT_FDCWD, path, MAX_FILE_BYTES, &file->text);
    if (r == -EFBIG)
        return error_set(err, ERROR_LIMIT, "%s is over %zu MiB", path, MAX_FILE_BYTES / MIB);
    if (r < 0)
        return error_errno(err, r, "cannot read %s", path);
    if (strlen(buffer_text(&file->text)) < file->text.len)
        return error_set(err, ERROR_INVALID, "%s has NUL bytes, as UTF-16 does; save it as UTF-8",
                         path);
    return 0;
}

void config_file_free(struct config_file *file) {
    buffer_free(&file->text);
    free(file->current);
}

/* A comment begins where a word would, so neither in a#b nor between quotes. */
static void cut_comment(char *line) {
    for (char *at = line; *at;) {
        if (strchr("#;", *at) && (at == line || at[-1] == ' ')) {
            *at = '\0';
            return;
        }
        const char *rest = at > line && strchr(" =:,", at[-1]) ? typed_after_quotes(at) : NULL;
        at += rest ? rest - at : 1;
    }
}

static int split_line(char *line, struct config_entry *ret, struct error *err) {
    if (!text_is_utf8(line))
        return error_set(err, ERROR_INVALID, "this line is not UTF-8; save the file as that");
    char *mark = strpbrk(line, line[0] == '[' ? "]" : "=:");
    if (!mark)
        return error_set(err, ERROR_INVALID, "expected NAME = VALUE, or a [section]");
    *mark = '\0';
    char *rest = typed_trim(mark + 1);
    if (line[0] != '[')
        *ret = (struct config_entry){.name = typed_unquote(line), .value = rest};
    else if (!*rest || strchr("#;", *rest))
        *ret = (struct config_entry){.title = typed_trim(line + 1)};
    else
        return error_set(err, ERROR_INVALID, "put \"%.80s\" on a line of its own", rest);
    return 1;
}

int config_file_next(struct config_file *file, struct config_entry *ret, struct error *err) {
    while (file->offset < file->text.len) {
        char *start = (char *)file->text.data + file->offset;
        size_t length = strcspn(start, "\r\n");
        file->offset += length + (after_prefix(start + length, "\r\n") ? 2 : 1);
        file->line++;
        if (length >= MAX_LINE_BYTES)
            return error_set(err, ERROR_LIMIT, "a line must be under %d bytes", MAX_LINE_BYTES);
        start[length] = '\0';
        free(TAKE(file->current, typed_plain(start)));
        cut_comment(file->current);
        char *line = typed_trim(file->current);
        if (*line)
            return split_line(line, ret, err);
    }
    return 0;
}
