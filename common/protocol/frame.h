/* Splits a stream of bytes into JSON messages, looking at each byte once.
 *
 * A message ends at a NUL, at a newline after its closing brace, or at the end of the stream. White
 * space and NULs between messages are skipped. A bad message costs one error, and the next is read
 * as usual. All zeroes but for its limits is a framer at the start of its stream. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

struct framer {
    size_t max_bytes;      /* of one message */
    size_t max_containers; /* its objects and arrays, which take far more memory than text; or 0 */
    bool saw_nul;          /* in anything fed so far */
    bool ended;            /* set by the owner when the stream has no more */

    struct buffer input;
    size_t start, scanned; /* offsets in `input`: the current message, and the next byte to see */
    struct frame_scan {
        size_t depth, containers;
        bool begun, in_string, escaped;
        bool after_brace; /* nothing but white space has followed a closing brace */
        bool discarding;  /* the message was too large, and that has been reported */
    } scan;
};

void framer_feed(struct framer *framer, const void *data, size_t size_bytes);

/* Returns 1 with the next message, 0 if no whole one is waiting, or the error of a bad one:
 * ERROR_LIMIT as soon as it is too large, or as from strict_parse_object(). */
int framer_next(struct framer *framer, json_object **ret_message, struct error *err);

/* Fed, and not yet returned or skipped. */
static inline size_t framer_waiting_bytes(const struct framer *framer) {
    return framer->input.len - framer->start;
}

void framer_free(struct framer *framer);
