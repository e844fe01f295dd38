#include "show/screen.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "base/file.h"
#include "base/text.h"

#define DEFAULT_COLUMNS 80
#define NARROWEST_WRAP_COLUMNS 20

struct screen screen_open(int fd) {
    struct screen screen = {.fd = fd};
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) < 0)
        return screen;
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    screen.columns = size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
    screen.has_colour = !(no_colour && *no_colour) && !(terminal && streq(terminal, "dumb"));
    return screen;
}

void screen_free(struct screen *screen) {
    buffer_free(&screen->pending);
}

int screen_flush(struct screen *screen, struct error *err) {
    int r = file_write_all(screen->fd, screen->pending.data, screen->pending.len);
    screen->pending.len = 0;
    return r < 0 ? error_errno(err, r, "cannot write the output") : 0;
}

/* Steps over characters while they fit in `limit` columns, and returns the columns they took. */
static size_t advance(const char **at, size_t limit) {
    size_t used = 0;
    while (**at) {
        size_t length = 1, width = 1;
        if (**at & 0x80) {
            mbstate_t state = {};
            wchar_t character;
            size_t decoded = mbrtowc(&character, *at, strnlen(*at, 4), &state);
            if (decoded <= 4) {
                length = decoded;
                width = (size_t)abs(wcwidth(character));
            }
        }
        if (width > limit - used)
            break;
        used += width;
        *at += length;
    }
    return used;
}

size_t screen_width(const char *text) {
    return advance(&text, SIZE_MAX);
}

size_t screen_fitting_bytes(const char *text, size_t columns) {
    const char *end = text;
    advance(&end, columns);
    return (size_t)(end - text);
}

static void put_styled(struct screen *screen, enum style style, const void *text, size_t length) {
    static const char *const codes[] = {
        [STYLE_BOLD] = "1",     [STYLE_DIM] = "2",  [STYLE_GOOD] = "32",
        [STYLE_WARNING] = "33", [STYLE_HOT] = "31",
    };
    bool is_styled = screen->has_colour && style != STYLE_PLAIN && length;
    if (is_styled)
        buffer_printf(&screen->pending, "\033[%sm", codes[style]);
    buffer_put(&screen->pending, text, length);
    if (is_styled)
        buffer_put_text(&screen->pending, "\033[0m");
}

void screen_put(struct screen *screen, enum style style, const char *printable) {
    put_styled(screen, style, printable, strlen(printable));
}

static struct buffer format_printable(const char *format, va_list args) {
    AUTO_FREE char *raw = NULL;
    if (vasprintf(&raw, format, args) < 0)
        abort();
    struct buffer text = {};
    text_append_printable(&text, raw);
    return text;
}

void screen_print(struct screen *screen, enum style style, const char *format, ...) {
    va_list args;
    va_start(args, format);
    AUTO(buffer_free) struct buffer text = format_printable(format, args);
    va_end(args);
    put_styled(screen, style, text.data, text.len);
}

void screen_pad(struct screen *screen, size_t columns) {
    memset(buffer_room(&screen->pending, columns), ' ', columns);
    screen->pending.len += columns;
}

void screen_newline(struct screen *screen) {
    struct buffer *pending = &screen->pending;
    while (pending->len && pending->data[pending->len - 1] == ' ')
        pending->len--;
    buffer_put_u8(pending, '\n');
}

void screen_line(struct screen *screen, enum style style, const char *format, ...) {
    va_list args;
    va_start(args, format);
    AUTO(buffer_free) struct buffer text = format_printable(format, args);
    va_end(args);
    put_styled(screen, style, text.data, text.len);
    screen_newline(screen);
}

void screen_json(struct screen *screen, json_object *object) {
    buffer_put_text(&screen->pending, json_format(object));
    screen_newline(screen);
}

/* A word longer than the line stays whole, so that a path can be copied. */
static size_t line_bytes(const char *text, size_t columns) {
    size_t length = screen_fitting_bytes(text, columns);
    if (!text[length])
        return length;
    const char *space = memrchr(text, ' ', length + 1);
    return (size_t)((space ? space : strchrnul(text + length, ' ')) - text);
}

void screen_field(struct screen *screen, const char *label, size_t indent, enum style style,
                  const char *format, ...) {
    va_list args;
    va_start(args, format);
    AUTO(buffer_free) struct buffer text = format_printable(format, args);
    va_end(args);

    size_t used = screen_width(label);
    size_t room =
        screen->columns >= indent + NARROWEST_WRAP_COLUMNS ? screen->columns - indent : SIZE_MAX;
    screen_print(screen, STYLE_BOLD, "%s", label);
    if (used && used >= indent) {
        screen_newline(screen);
        used = 0;
    }
    const char *at = buffer_text(&text);
    do {
        size_t length = line_bytes(at, room);
        screen_pad(screen, indent - TAKE(used, 0));
        put_styled(screen, style, at, length);
        screen_newline(screen);
        at += length + strspn(at + length, " ");
    } while (*at);
}
