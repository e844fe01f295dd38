/* Where an export's bytes go: gathered, and handed to the observer in parts. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "query/observer.h"

struct output {
    const struct observer *observer;
    bool is_text;
    struct buffer pending; /* the export appends to this */
};

/* Hands over what is pending if there is much of it. Text must be at the end of a line. */
int output_pause(struct output *output, struct error *err);

int output_flush(struct output *output, struct error *err);

void output_free(struct output *output);
