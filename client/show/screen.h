/* Text on its way to standard output or standard error, and what that destination can show.
 * Everything printed here is made harmless first, so callers may pass untrusted names. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_HOT
};

struct screen {
    int fd;
    size_t columns; /* 0 if it is not a terminal: nothing is cut or wrapped then */
    bool has_colour;
    bool has_full_names; /* tables shorten nothing */
    struct buffer pending;
};

struct screen screen_open(int fd);
void screen_free(struct screen *screen);

/* Writes out what is pending. -EPIPE means that the reader has gone. */
int screen_flush(struct screen *screen, struct error *err);

/* Part of a line, from text that text_append_printable() made. */
void screen_put(struct screen *screen, enum style style, const char *printable);

/* Part of a line. A newline in the text is spelt out; only screen_newline() ends a line. */
void screen_print(struct screen *screen, enum style style, const char *format, ...)
    PRINTF_LIKE(3, 4);
void screen_pad(struct screen *screen, size_t columns);
void screen_newline(struct screen *screen);

/* A whole line. */
void screen_line(struct screen *screen, enum style style, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* One line of JSON. */
void screen_json(struct screen *screen, json_object *object);

/* `label`, then from column `indent` on the text, wrapped between words. */
void screen_field(struct screen *screen, const char *label, size_t indent, enum style style,
                  const char *format, ...) PRINTF_LIKE(5, 6);

/* The columns that printable UTF-8 takes. This needs LC_CTYPE to be a UTF-8 locale. */
size_t screen_width(const char *text);

/* The length in bytes of the longest start of `text` that takes at most `columns`. */
size_t screen_fitting_bytes(const char *text, size_t columns);
