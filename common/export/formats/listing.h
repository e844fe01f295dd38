/* What the formats that list every sample share. The text of each thread, event and frame is made
 * once, so that a sample costs little more than copying it. */
#pragma once

#include "export/output.h"
#include "query/profile.h"

struct listed_sample {
    const struct spooled *raw;
    struct string task, event;
    bool is_truncated;
};

/* Each appends to `out`. A sample is its head, then its frames from the leaf on, then `tail`. */
struct listing_style {
    void (*task)(struct buffer *out, const struct profile *profile, const struct label *label);
    void (*event)(struct buffer *out, const char *name);
    void (*frame)(struct buffer *out, const struct profile *profile,
                  const struct code_location *location);
    void (*head)(struct buffer *out, const struct listed_sample *sample);
    const char *between_frames, *tail;
};

int listing_write(const struct profile *profile, const struct listing_style *style,
                  struct output *output, struct error *err);
