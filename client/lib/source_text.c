#include "lib/source_text.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/human.h"
#include "base/md5.h"
#include "base/path.h"
#include "base/text.h"

#define CONTEXT_LINES 2
/* A gap up to this long is filled, since it is mostly comments and declarations. */
#define MAX_FILLED_LINES 12
/* Of a language, whose lines are known only where they were sampled. */
#define MAX_FILLED_LANGUAGE_LINES 200
#define MAX_SECONDS (INT64_C(1) << 40)

struct source_file {
    char *path; /* where it was read; NULL if nowhere */
    struct buffer text;
    VEC(size_t) starts; /* of each line, and then of the end */
    int64_t modified_usec;
    bool is_public;
    struct error why; /* of the first that was there and would not do */
};

static void source_file_free(struct source_file *file) {
    free(file->path);
    buffer_free(&file->text);
    vec_free(&file->starts);
}

int source_text_check(const json_object *settings, struct error *err) {
    const json_object *maps = json_get(settings, "source-map");
    for (size_t i = 0; i < json_length(maps); i++)
        if (!strchr(json_object_get_string(json_at(maps, i)), '='))
            return error_set(err, ERROR_INVALID,
                             "--source-map takes OLD=NEW, as in /build/app=/home/me/app");
    return 0;
}

/* Opening a device or a FIFO has effects, and a file of /proc can block, so only as much is read as
 * a regular file says that it has. Returns why it was not, or NULL. */
static const char *read_regular(int held, struct source_file *file) {
    struct stat status;
    if (fstat(held, &status) < 0 || !S_ISREG(status.st_mode))
        return "is no regular file";
    size_t size_bytes = (size_t)status.st_size;
    if (size_bytes == 0 || size_bytes > SOURCE_MAX_BYTES)
        return size_bytes ? "is larger than 16 MiB" : "is empty";
    AUTO_CLOSE int fd = open(path_of_fd(held).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || file_read_at(fd, buffer_room(&file->text, size_bytes), size_bytes, 0) < 0)
        return "cannot be read";
    if (memchr(file->text.data, 0, size_bytes))
        return "is no text";
    file->text.len = size_bytes;
    file->is_public = status.st_mode & S_IROTH;
    file->modified_usec = CLAMP(status.st_mtim.tv_sec, 0, MAX_SECONDS) * USEC_PER_SEC;
    return NULL;
}

static bool has_md5(const struct source_file *file, const char *md5) {
    struct md5 own = md5_of(file->text.data, file->text.len);
    AUTO(buffer_free) struct buffer digits = {};
    text_append_hex(&digits, own.bytes, sizeof(own.bytes));
    return streq(buffer_text(&digits), md5);
}

struct search {
    const char *md5; /* or NULL */
    struct source_file found;
    bool is_over;
    bool wants_public; /* unless a file has the MD5 */
};

/* Takes over `given_path`. The first that can be read is kept, unless a later one has the MD5. */
static void try_path(struct search *search, char *given_path) {
    AUTO(source_file_free) struct source_file file = {given_path};
    AUTO_CLOSE int held = search->is_over ? -1 : open(file.path, O_PATH | O_CLOEXEC);
    const char *why = held >= 0                             ? read_regular(held, &file)
                      : !search->is_over && errno == EACCES ? "cannot be read"
                                                            : "";
    bool is_compiled = !why && search->md5 && has_md5(&file, search->md5);
    if (!why && search->wants_public && !file.is_public && !is_compiled)
        why = "is private, and root reads such a file only in a directory that it names";
    if (why && why[0] && !search->found.why.message[0])
        error_set(&search->found.why, ERROR_FAILED, "%.500s %s", file.path, why);
    if (why)
        return;
    search->is_over = !search->md5 || is_compiled;
    if (search->is_over || !search->found.path)
        file = TAKE(search->found, file);
}

/* Any user's program can name any file as its source, and root's output gets passed on. */
static void search_file(struct search *search, const char *name, const json_object *settings) {
    search->wants_public = geteuid() == 0 && strstr(name, "..");
    const json_object *maps = json_get(settings, "source-map");
    for (size_t i = 0; i < json_length(maps); i++) {
        const char *map = json_object_get_string(json_at(maps, i));
        size_t length = strcspn(map, "=");
        if (map[length] && strncmp(name, map, length) == 0 &&
            (!length || map[length - 1] == '/' || !name[length] || name[length] == '/'))
            try_path(search,
                     xasprintf("%s%s%s", map + length + 1,
                               name[length] && name[length] != '/' ? "/" : "", name + length));
    }
    const json_object *directories = json_get(settings, "source-dir");
    for (size_t i = 0; i < json_length(directories); i++)
        for (const char *end = name; *(end += strspn(end, "/")); end += strcspn(end, "/"))
            try_path(search,
                     xasprintf("%s/%s", json_object_get_string(json_at(directories, i)), end));
    if (json_get(settings, "symfs") && name[0] == '/')
        try_path(search, xasprintf("%s%s", json_get_text(settings, "symfs", ""), name));
    search->wants_public = geteuid() == 0;
    try_path(search, xstrdup(name));
}

static void split_lines(struct source_file *file) {
    vec_push(&file->starts, 0);
    for (size_t at = 0; at < file->text.len; at++)
        if (file->text.data[at] == '\n' || at + 1 == file->text.len)
            vec_push(&file->starts, at + 1);
}

static int64_t line_count(const struct source_file *file) {
    return (int64_t)file->starts.len - 1;
}

static void set_text(json_object *line, const struct source_file *file, int64_t number) {
    if (number < 1 || number > line_count(file))
        return;
    const char *start = (const char *)file->text.data + file->starts.items[number - 1];
    size_t length = file->starts.items[number] - file->starts.items[number - 1];
    while (length && (start[length - 1] == '\n' || start[length - 1] == '\r'))
        length--;
    AUTO_FREE char *text = xasprintf("%.*s%s", (int)MIN(length, SOURCE_LINE_MAX_BYTES), start,
                                     length > SOURCE_LINE_MAX_BYTES ? "…" : "");
    json_set_text(line, "text", text);
}

/* Those from `first` up to `end` that the file has. */
static void add_context(json_object *lines, const json_object *entry,
                        const struct source_file *file, int64_t first, int64_t end) {
    for (int64_t number = MAX(first, 1); number < MIN(end, line_count(file) + 1); number++) {
        json_object *line = json_set_object(lines, NULL);
        json_set(line, "file", json_object_get(json_get(entry, "file")));
        json_set_int(line, "line", number);
        json_set_int(line, "samples", 0);
        json_set_int(line, "self", 0);
        json_set_int(line, "children", 0);
        set_text(line, file, number);
    }
}

static void set_state(json_object *entry, const char *state, char *given_message) {
    AUTO_FREE char *message = given_message;
    json_set_text(entry, "state", state);
    if (message)
        json_set_text(entry, "message", message);
}

/* A program of a language is read when it starts, which is not recorded, so all that can be known
 * is whether its file has changed since the window began. */
static void judge(json_object *entry, const struct search *search, const json_object *reply,
                  int64_t last_line) {
    const struct source_file *file = &search->found;
    const json_object *function = json_get(reply, "function"), *window = json_get(reply, "window");
    bool is_language = json_get(function, "language");
    int64_t built_usec = is_language && json_get_bool(window, "wall_clock", true)
                             ? json_get_int(window, "since_usec", 0)
                             : json_get_int(function, "built_usec", 0);
    if (!file->path)
        return set_state(entry, "missing",
                         xasprintf("%s; give --source-dir or --source-map",
                                   file->why.message[0] ? file->why.message : "it was not found"));
    json_set_text(entry, "path", file->path);
    if (search->md5 && search->is_over)
        set_state(entry, "same", NULL);
    else if (search->md5)
        set_state(entry, "differs",
                  xstrdup("it is not the file that was compiled, by its MD5, so the text may "
                          "belong to other lines"));
    else if (last_line > line_count(file))
        set_state(entry, "differs",
                  xasprintf("it is not the file that ran, which had a line %" PRId64
                            ", so the text may belong to other lines",
                            last_line));
    else if (built_usec > 0 && file->modified_usec > built_usec)
        set_state(entry, "newer",
                  xasprintf("it was written at %s, after %s, so the text may belong to other lines",
                            human_instant(file->modified_usec).text,
                            is_language ? "the window began" : "the build"));
    else
        set_state(entry, "unchecked", NULL);
}

/* Moves one file's lines, which start at `*position` in `given`, to `lines`. */
static void add_file(json_object *entry, const json_object *reply, const json_object *settings,
                     bool may_read, size_t *position, json_object *lines) {
    const json_object *given = json_get(reply, "lines");
    const char *name = json_get_text(entry, "file", "");
    struct search search = {json_get_text(entry, "md5", NULL)};
    struct source_file *file = &search.found;
    if (may_read)
        search_file(&search, name, settings);
    else
        error_set(&file->why, ERROR_LIMIT, "only %d files are read", SOURCE_MAX_FILES);
    split_lines(file);

    int64_t last = 0, filled = json_get(json_get(reply, "function"), "language")
                                   ? MAX_FILLED_LANGUAGE_LINES
                                   : MAX_FILLED_LINES;
    for (; *position < json_length(given); ++*position) {
        json_object *line = json_at(given, *position);
        if (!streq(json_get_text(line, "file", ""), name))
            break;
        int64_t number = CLAMP(json_get_int(line, "line", 0), 0, UINT32_MAX);
        bool is_far = !last || number - last > filled;
        if (last && is_far)
            add_context(lines, entry, file, last + 1, last + 1 + CONTEXT_LINES);
        add_context(lines, entry, file, is_far ? number - CONTEXT_LINES : last + 1, number);
        set_text(json_set(lines, NULL, json_object_get(line)), file, number);
        last = number;
    }
    if (last)
        add_context(lines, entry, file, last + 1, last + 1 + CONTEXT_LINES);
    judge(entry, &search, reply, last);
    source_file_free(file);
}

void source_text_add(json_object *reply, const json_object *settings) {
    const json_object *files = json_get(reply, "files");
    json_object *lines = json_object_new_array();
    size_t position = 0;
    for (size_t i = 0; i < json_length(files); i++)
        if (json_object_is_type(json_at(files, i), json_type_object))
            add_file(json_at(files, i), reply, settings, i < SOURCE_MAX_FILES, &position, lines);
    json_set(reply, "lines", lines);
}
