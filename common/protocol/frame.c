#include "protocol/frame.h"

#include "protocol/strict.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void framer_feed(struct framer *framer, const void *data, size_t size_bytes) {
    /* Moving no more bytes than are dropped keeps the cost linear. */
    if (framer->start >= framer_waiting_bytes(framer)) {
        buffer_consume(&framer->input, framer->start);
        framer->scanned -= TAKE(framer->start, 0);
    }
    framer->saw_nul = framer->saw_nul || memchr(data, '\0', size_bytes);
    buffer_put(&framer->input, data, size_bytes);
}

/* Whether `byte` ends the message. */
static bool scan_byte(struct frame_scan *scan, uint8_t byte, bool saw_nul) {
    if (byte == '\0')
        return true;
    if (byte == '\n') {
        /* A line that can never become an object ends too, so that whoever typed it hears at once.
         * Not so for a peer that sends NULs: it expects one reply for each of them. */
        bool hopeless = scan->in_string || scan->depth == 0;
        return hopeless && (!saw_nul || scan->after_brace);
    }
    if (scan->in_string) {
        scan->in_string = scan->escaped || byte != '"';
        scan->escaped = !scan->escaped && byte == '\\';
    } else if (byte != ' ' && byte != '\t' && byte != '\r') {
        scan->begun = true;
        scan->in_string = byte == '"';
        scan->after_brace = byte == '}';
        scan->containers += byte == '{' || byte == '[';
        if (byte == '{')
            scan->depth++;
        else if (byte == '}' && scan->depth > 0)
            scan->depth--;
    }
    return false;
}

/* The message is all from `start` up to `scanned`, whose last byte is its terminator. */
static int take_message(struct framer *framer, json_object **ret_message, struct error *err) {
    framer->input.data[framer->scanned - 1] = '\0';
    const char *text = (char *)framer->input.data + TAKE(framer->start, framer->scanned);
    int r = strict_parse_object(after_prefix(text, BYTE_ORDER_MARK) ?: text, ret_message, err);
    return r < 0 ? r : 1;
}

int framer_next(struct framer *framer, json_object **ret_message, struct error *err) {
    struct frame_scan *scan = &framer->scan;
    for (;;) {
        if (framer->scanned == framer->input.len) {
            if (!framer->ended || !scan->begun)
                break;
            buffer_put_u8(&framer->input, '\0');
        }
        bool ends = scan_byte(scan, framer->input.data[framer->scanned++], framer->saw_nul);
        bool wanted = scan->begun && !scan->discarding;
        if (ends)
            *scan = (struct frame_scan){};
        if (!wanted) {
            framer->start = framer->scanned;
        } else if (ends) {
            return take_message(framer, ret_message, err);
        } else if (framer->scanned - framer->start > framer->max_bytes) {
            scan->discarding = true;
            framer->start = framer->scanned;
            return error_set(err, ERROR_LIMIT, "the message is longer than the limit of %zu bytes",
                             framer->max_bytes);
        } else if (framer->max_containers && scan->containers > framer->max_containers) {
            scan->discarding = true;
            framer->start = framer->scanned;
            return error_set(err, ERROR_LIMIT,
                             "the message has more than the limit of %zu objects and arrays",
                             framer->max_containers);
        }
    }
    if (framer_waiting_bytes(framer) == 0)
        framer_free(framer); /* an idle peer holds no memory */
    return 0;
}

void framer_free(struct framer *framer) {
    buffer_free(&framer->input);
    framer->start = framer->scanned = 0;
}
