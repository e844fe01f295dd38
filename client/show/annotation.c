#include "show/annotation.h"

#include "base/human.h"
#include "base/intern.h"
#include "base/text.h"
#include "show/profile.h"

/* A list with more rows than this keeps only those near one that has a busy share. */
#define MAX_WHOLE_ROWS 80
#define NEAR_ROWS 4
#define BUSY_SHARE 0.01
#define HOT_SHARE 0.05
#define MIN_LEFT_OUT 4

#define SHARE_COLUMNS 7
#define TAB_COLUMNS 4
#define MIN_TEXT_COLUMNS 20
#define BUILD_DIGITS 12

struct printer {
    struct screen *out;
    const json_object *reply;
    bool is_whole, has_children;
    bool has_left_out;
    int64_t whole; /* what a share is of */
    struct strings line_names;
    VEC(const char *) line_texts; /* by id in `line_names` */
};

static int64_t children_of(const json_object *row) {
    return json_get_int(row, "children", json_get_int(row, "self", 0));
}

static void print_share(const struct printer *printer, int64_t part) {
    double share = (double)part / (double)MAX(printer->whole, 1);
    screen_print(printer->out,
                 share >= HOT_SHARE    ? STYLE_HOT
                 : share >= BUSY_SHARE ? STYLE_WARNING
                                       : STYLE_PLAIN,
                 "%*s", SHARE_COLUMNS, part ? human_percent(part, printer->whole).text : "");
}

/* Returns the columns that they take. */
static size_t print_shares(const struct printer *printer, int64_t self, int64_t children) {
    if (printer->has_children)
        print_share(printer, children);
    print_share(printer, self);
    return (size_t)SHARE_COLUMNS * (1 + printer->has_children);
}

static void print_titles(const struct printer *printer, const char *rest) {
    screen_print(printer->out, STYLE_BOLD, "%*s%*s%s", printer->has_children ? SHARE_COLUMNS : 0,
                 printer->has_children ? "Total" : "", SHARE_COLUMNS, "Self", rest);
    screen_newline(printer->out);
}

/* Ends a line that has `used` columns so far. */
static void finish_line(struct screen *out, enum style style, size_t used, const char *text) {
    AUTO(buffer_free) struct buffer spaced = {}, printable = {};
    for (; *text; text++)
        if (*text == '\t')
            buffer_printf(&spaced, "%*s", (int)(TAB_COLUMNS - spaced.len % TAB_COLUMNS), "");
        else
            buffer_put_u8(&spaced, (uint8_t)*text);
    text_append_printable(&printable, buffer_text(&spaced));
    if (out->columns && !out->has_full_names)
        shorten_end(&printable, MAX(out->columns, used + MIN_TEXT_COLUMNS) - used);
    screen_put(out, style, buffer_text(&printable));
    screen_newline(out);
}

/* For each row, whether to print it. Where no row is busy, the busiest counts as such. */
static bool *choose_rows(struct printer *printer, const json_object *rows) {
    size_t count = json_length(rows);
    bool *shown = xnew(bool, count), is_whole = printer->is_whole || count <= MAX_WHOLE_ROWS;
    if (is_whole)
        return memset(shown, true, count);
    int64_t most = 0;
    for (size_t i = 0; i < count; i++)
        most = MAX(most, children_of(json_at(rows, i)));
    double least = MAX(MIN(BUSY_SHARE * (double)printer->whole, (double)most), 1);
    for (size_t i = 0; i < count; i++)
        if ((double)children_of(json_at(rows, i)) >= least)
            for (size_t near = i - MIN(i, NEAR_ROWS); near < MIN(i + NEAR_ROWS + 1, count); near++)
                shown[near] = true;
    for (size_t i = 0, start = 0; i <= count; i++) {
        if (i < count && !shown[i])
            continue;
        if (i - start < MIN_LEFT_OUT)
            memset(shown + start, true, i - start);
        else
            printer->has_left_out = true;
        start = i + 1;
    }
    return shown;
}

/* One line for the rows from `first` on that are not shown. Returns the position after them. */
static size_t print_left_out(const struct printer *printer, const json_object *rows,
                             const bool *shown, size_t first, size_t end, const char *noun) {
    int64_t self = 0;
    size_t at = first;
    for (; at < end && !shown[at]; at++)
        self += json_get_int(json_at(rows, at), "self", 0);
    print_shares(printer, self, 0);
    screen_line(printer->out, STYLE_DIM, "  … %s", human_counted((int64_t)(at - first), noun).text);
    return at;
}

static char *line_name(const json_object *row) {
    return xasprintf("%" PRId64 ":%s", json_get_int(row, "line", 0),
                     json_get_text(row, "file", ""));
}

static void print_lines(const struct printer *printer, const json_object *lines, const bool *shown,
                        size_t first, size_t end) {
    int64_t before = 0;
    for (size_t i = first; i < end;) {
        if (!shown[i]) {
            i = print_left_out(printer, lines, shown, i, end, "line");
            before = 0;
            continue;
        }
        const json_object *line = json_at(lines, i++);
        int64_t number = json_get_int(line, "line", 0);
        if (before && number > before + 1 && json_get(line, "text"))
            screen_newline(printer->out);
        before = number;
        size_t used = print_shares(printer, json_get_int(line, "self", 0), children_of(line));
        screen_print(printer->out, STYLE_DIM, " %6" PRId64 "  ", number);
        finish_line(printer->out, STYLE_PLAIN, used + 9, json_get_text(line, "text", ""));
    }
}

/* Without their text, only lines with a share tell anything. */
static json_object *telling_lines(const json_object *lines) {
    json_object *telling = json_object_new_array();
    for (size_t i = 0; i < json_length(lines); i++)
        if (json_get(json_at(lines, i), "text") || children_of(json_at(lines, i)))
            json_set(telling, NULL, json_object_get(json_at(lines, i)));
    return telling;
}

static void print_source(struct printer *printer) {
    const json_object *files = json_get(printer->reply, "files");
    AUTO_JSON json_object *lines = telling_lines(json_get(printer->reply, "lines"));
    AUTO_FREE bool *shown = choose_rows(printer, lines);
    printer->has_children = false;
    for (size_t i = 0; i < json_length(lines); i++)
        printer->has_children |=
            children_of(json_at(lines, i)) != json_get_int(json_at(lines, i), "self", 0);
    for (size_t i = 0, end = 0; i < json_length(files); i++) {
        const json_object *file = json_at(files, i);
        const char *name = json_get_text(file, "file", "");
        size_t first = end;
        bool is_busy = false;
        for (; end < json_length(lines) &&
               streq(json_get_text(json_at(lines, end), "file", ""), name);
             end++)
            is_busy |= shown[end] && children_of(json_at(lines, end));
        if (first == end ||
            (!is_busy && i > 0 && !printer->is_whole && json_length(lines) > MAX_WHOLE_ROWS))
            continue;
        screen_newline(printer->out);
        screen_line(printer->out, STYLE_BOLD, "%s", json_get_text(file, "path", name));
        if (json_get(file, "message"))
            screen_field(printer->out, "Source", LABEL_COLUMNS, STYLE_WARNING, "%s",
                         json_get_text(file, "message", ""));
        print_titles(printer, "   Line");
        print_lines(printer, lines, shown, first, end);
    }
}

static void index_lines(struct printer *printer) {
    const json_object *lines = json_get(printer->reply, "lines");
    for (size_t i = 0; i < json_length(lines); i++) {
        AUTO_FREE char *name = line_name(json_at(lines, i));
        if (strings_intern(&printer->line_names, name) == printer->line_texts.len)
            vec_push(&printer->line_texts, json_get_text(json_at(lines, i), "text", ""));
    }
}

/* Such as "cart.c:41 in total > square  return x * x;". Empty if it has no line. */
static void describe_origin(const struct printer *printer, const json_object *instruction,
                            struct buffer *out) {
    if (!json_get(instruction, "file"))
        return;
    const char *file = json_get_text(instruction, "file", "");
    buffer_printf(out, "%s:%" PRId64, printer->out->has_full_names ? file : basename(file),
                  json_get_int(instruction, "line", 0));
    const json_object *calls = json_get(instruction, "inlined");
    for (size_t i = 0; i < json_length(calls); i++) {
        AUTO(buffer_free) struct buffer name = {};
        text_append_printable(&name, json_get_text(json_at(calls, i), "sym", ""));
        if (!printer->out->has_full_names)
            shorten_symbol(&name, 2 * (size_t)MIN_TEXT_COLUMNS);
        buffer_printf(out, "%s%s", i ? " > " : " in ", buffer_text(&name));
    }
    AUTO_FREE char *name = line_name(instruction);
    uint32_t id = strings_find(&printer->line_names, name);
    const char *text = id < printer->line_texts.len ? printer->line_texts.items[id] : "";
    text += strspn(text, " \t");
    buffer_printf(out, "%s%s", text[0] ? "  " : "", text);
}

static void print_instruction(const struct printer *printer, const json_object *instruction,
                              int digits) {
    int64_t address = json_get_int(instruction, "address", 0);
    int64_t target = json_get_int(instruction, "target", 0);
    size_t used =
        print_shares(printer, json_get_int(instruction, "self", 0), children_of(instruction));
    bool is_target = json_get_bool(instruction, "is_target", false);
    screen_print(printer->out, is_target ? STYLE_BOLD : STYLE_DIM, "  %*" PRIx64 " %s ", digits,
                 (uint64_t)address, is_target ? ">" : " ");
    AUTO(buffer_free) struct buffer text = {};
    buffer_put_text(&text, json_get_text(instruction, "text", ""));
    const json_object *all = json_get(printer->reply, "instructions");
    if (json_get(instruction, "target_sym"))
        buffer_printf(&text, " <%s>", json_get_text(instruction, "target_sym", ""));
    else if (target && target >= json_get_int(json_at(all, 0), "address", 0) &&
             target <= json_get_int(json_at(all, json_length(all) - 1), "address", 0))
        buffer_put_text(&text, target <= address ? " ↑" : " ↓");
    finish_line(printer->out, STYLE_PLAIN, used + (size_t)digits + 5, buffer_text(&text));
}

static void print_code(struct printer *printer) {
    const json_object *all = json_get(printer->reply, "instructions");
    size_t count = json_length(all);
    if (count == 0)
        return;
    AUTO_FREE bool *shown = choose_rows(printer, all);
    AUTO_FREE char *last =
        xasprintf("%7" PRIx64, (uint64_t)json_get_int(json_at(all, count - 1), "address", 0));
    int digits = (int)strlen(last);
    AUTO_FREE char *titles = xasprintf("  %*s   Instruction", digits, "Address");
    printer->has_children = json_get(json_at(all, 0), "children");
    index_lines(printer);
    screen_newline(printer->out);
    print_titles(printer, titles);
    AUTO(buffer_free) struct buffer origin = {}, before = {};
    for (size_t i = 0; i < count;) {
        if (!shown[i]) {
            i = print_left_out(printer, all, shown, i, count, "instruction");
            origin.len = 0;
            continue;
        }
        const json_object *instruction = json_at(all, i++);
        before = TAKE(origin, before);
        origin.len = 0;
        describe_origin(printer, instruction, &origin);
        if (origin.len && !streq(buffer_text(&origin), buffer_text(&before))) {
            size_t used = print_shares(printer, 0, 0) + 2;
            screen_pad(printer->out, 2);
            finish_line(printer->out, STYLE_DIM, used, buffer_text(&origin));
        }
        print_instruction(printer, instruction, digits);
    }
}

/* Whether two candidates of one name differ in `key`, and in none of the members before it. */
static bool tells_apart(const json_object *candidates, const char *key) {
    static const char *const keys[] = {"sym", "dso", "build", "start"};
    for (size_t i = 0; i < json_length(candidates); i++)
        for (size_t k = 0; k < i; k++) {
            size_t first = 0;
            while (first + 1 < ARRAY_LEN(keys) &&
                   json_object_equal(json_get(json_at(candidates, i), keys[first]),
                                     json_get(json_at(candidates, k), keys[first])))
                first++;
            if (streq(keys[first], key))
                return true;
        }
    return false;
}

static void print_candidates(struct screen *out, const json_object *reply) {
    const json_object *candidates = json_get(reply, "candidates");
    bool has_builds = tells_apart(candidates, "build"),
         has_starts = tells_apart(candidates, "start");
    bool has_paths = tells_apart(candidates, "dso");
    screen_newline(out);
    screen_field(out, "", 0, STYLE_PLAIN, "%s", json_get_text(reply, "message", ""));
    if (json_length(candidates) == 0)
        return;
    AUTO(grid_free) struct grid grid = {};
    grid_number_column(&grid, json_get(json_at(candidates, 0), "children") ? "Total" : "Self");
    grid_text_column(&grid, "Function", shorten_symbol);
    grid_text_column(&grid, "File", NULL);
    if (has_builds)
        grid_text_column(&grid, "Build", NULL);
    if (has_starts)
        grid_number_column(&grid, "Start");
    for (size_t i = 0; i < json_length(candidates); i++) {
        const json_object *candidate = json_at(candidates, i);
        const char *dso = json_get_text(candidate, "dso", "");
        AUTO_FREE char *build =
            xasprintf("%.*s", BUILD_DIGITS, json_get_text(candidate, "build", ""));
        AUTO_FREE char *start = xasprintf("%" PRId64, json_get_int(candidate, "start", 0));
        profile_add_share(&grid, children_of(candidate), json_get_int(reply, "total", 0));
        grid_add(&grid, STYLE_PLAIN, json_get_text(candidate, "sym", ""));
        grid_add(&grid, STYLE_PLAIN, has_paths ? dso : profile_file_name(out, dso));
        if (has_builds)
            grid_add(&grid, STYLE_PLAIN, build);
        if (has_starts)
            grid_add(&grid, STYLE_PLAIN, start);
    }
    screen_newline(out);
    grid_print(&grid, out);
}

static void print_function(struct screen *out, const json_object *reply,
                           const json_object *function) {
    const char *unit = json_get_text(reply, "unit", "");
    int64_t self = json_get_int(function, "self", 0), total = json_get_int(reply, "total", 0);
    screen_field(out, "Function", LABEL_COLUMNS, STYLE_BOLD, "%s in %s",
                 json_get_text(function, "sym", ""),
                 profile_file_name(out, json_get_text(function, "dso", "")));
    if (json_get(function, "children"))
        screen_field(out, "Total", LABEL_COLUMNS, STYLE_PLAIN, "%s with what it calls, %s of %s",
                     human_amount(children_of(function), unit).text,
                     human_percent(children_of(function), total).text,
                     json_get_text(reply, "event", ""));
    screen_field(out, "Self", LABEL_COLUMNS, STYLE_PLAIN, "%s in %s, %s of %s",
                 human_amount(self, unit).text,
                 human_counted(json_get_int(function, "samples", 0), "sample").text,
                 human_percent(self, total).text, json_get_text(reply, "event", ""));
}

void annotation_print(struct screen *screen, const json_object *reply,
                      struct annotation_layout layout) {
    const json_object *function = json_get(reply, "function");
    if (!function)
        return print_candidates(screen, reply);
    struct printer printer = {screen, reply, layout.is_whole, .whole = children_of(function)};
    print_function(screen, reply, function);
    if (layout.has_source)
        print_source(&printer);
    if (layout.has_code)
        print_code(&printer);
    if (printer.has_left_out)
        screen_line(screen, STYLE_DIM, "Only the busy parts are shown; --whole shows all.");
    strings_free(&printer.line_names);
    vec_free(&printer.line_texts);
}
