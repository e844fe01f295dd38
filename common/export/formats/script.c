/* The text of `perf script -F +pid`: a line for the sample, one for each frame, and an empty one.
 *
 * It has no quoting, and its importers take lines apart by pattern. Whatever in a name would make
 * them skip a line, or read part of it as another field, is spelt differently here. */
#include <ctype.h>

#include "base/clock.h"
#include "base/text.h"
#include "export/formats/formats.h"
#include "export/formats/listing.h"

static void put_task(struct buffer *out, const struct profile *profile, const struct label *label) {
    AUTO(buffer_free) struct buffer name = {};
    if (profile->metadata.hosts.len) {
        text_append_printable(&name, profile_text(profile, label->host));
        buffer_put_u8(&name, ':');
    }
    text_append_printable(&name, profile_text(profile, profile_task_name(profile, label)));
    const char *at = name.len ? buffer_text(&name) : "[unnamed]";
    /* These would begin a comment, JSON, or a frame's line. */
    if (*at == '#' || *at == '{' || *at == ' ')
        buffer_put_u8(out, '_');
    /* A number after a space would be taken for the thread's id. */
    for (; *at; at++)
        buffer_put_u8(out, *at == ' ' && isdigit((unsigned char)at[1]) ? '_' : (uint8_t)*at);
    buffer_printf(out, "  %" PRIu32 "/%" PRIu32 " ", (uint32_t)label->pid, (uint32_t)label->tid);
}

static void put_without_spaces(struct buffer *out, const char *text) {
    AUTO(buffer_free) struct buffer printable = {};
    text_append_printable(&printable, text);
    for (const char *at = buffer_text(&printable); *at; at++) {
        if (*at == ' ')
            buffer_put_text(out, "\\x20");
        else
            buffer_put_u8(out, (uint8_t)*at);
    }
}

/* A name in parentheses is taken for a process's, and skipped. */
static void put_symbol(struct buffer *out, const char *name) {
    size_t start = out->len;
    text_append_printable(out, name);
    char *text = buffer_text(out) + start, *closing = strchr(text, ')');
    if (*text == '(' && closing)
        *closing = '}';
    if (*text == '(')
        *text = '{';
}

/* Importers drop a last +0x..., so it is always there: an unnamed function's name ends in one. */
static void put_frame(struct buffer *out, const struct profile *profile,
                      const struct code_location *location) {
    struct place place = profile_place(profile, location);
    buffer_printf(out, "\t%16" PRIx64 " ", place.offset);
    put_symbol(out, profile_text(profile, location->sym));
    buffer_printf(out, "+0x%" PRIx64 " (", place.into);
    put_without_spaces(out, profile_text(profile, location->dso));
    buffer_put_text(out, ")\n");
}

static void put_head(struct buffer *out, const struct listed_sample *sample) {
    uint64_t time_usec = (uint64_t)MAX(sample->raw->time_usec, 0);
    buffer_put(out, sample->task.text, sample->task.length);
    if (sample->raw->key.cpu != CELL_NO_CPU) {
        buffer_put_u8(out, '[');
        buffer_put_decimal(out, sample->raw->key.cpu, 3);
        buffer_put_text(out, "] ");
    }
    buffer_put_decimal(out, time_usec / USEC_PER_SEC, 1);
    buffer_put_u8(out, '.');
    buffer_put_decimal(out, time_usec % USEC_PER_SEC, 6);
    buffer_put_text(out, ": ");
    buffer_put_decimal(out, sample->raw->period, 1);
    buffer_put_u8(out, ' ');
    buffer_put(out, sample->event.text, sample->event.length);
    buffer_put_text(out, ":\n");
}

int export_script(struct profile *profile, const struct export_options *options,
                  struct output *output, struct error *err) {
    static const struct listing_style style = {
        put_task, put_without_spaces, put_frame, put_head, "", "\n"};
    return listing_write(profile, &style, output, err);
}
