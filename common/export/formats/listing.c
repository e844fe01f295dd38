#include "export/formats/listing.h"

struct lister {
    const struct profile *profile;
    const struct listing_style *style;
    struct output *output;
    struct string *tasks, *events, *frames; /* by id; a frame is made when first needed */
    const bool *truncated;                  /* by path */
    struct arena arena;
    struct buffer scratch;
};

static struct string keep_scratch(struct lister *lister) {
    const char *text = buffer_text(&lister->scratch);
    size_t length = TAKE(lister->scratch.len, 0);
    return (struct string){arena_copy_text(&lister->arena, text, length), length};
}

static struct string frame_text(struct lister *lister, uint32_t location) {
    if (unlikely(!lister->frames[location].text)) {
        lister->style->frame(&lister->scratch, lister->profile,
                             profile_location(lister->profile, location));
        lister->frames[location] = keep_scratch(lister);
    }
    return lister->frames[location];
}

static int write_sample(void *context, const struct spooled *sample, struct error *err) {
    struct lister *lister = context;
    const struct listing_style *style = lister->style;
    struct buffer *out = &lister->output->pending;
    style->head(out, &(struct listed_sample){sample, lister->tasks[sample->key.label],
                                             lister->events[sample->key.event],
                                             lister->truncated[sample->key.stack]});
    size_t between_bytes = strlen(style->between_frames);
    for (uint32_t id = sample->key.stack; id != PATH_ROOT;) {
        const struct path *path = profile_path(lister->profile, id);
        struct string frame = frame_text(lister, path->location);
        buffer_put(out, frame.text, frame.length);
        id = path->parent;
        if (id != PATH_ROOT)
            buffer_put(out, style->between_frames, between_bytes);
    }
    buffer_put_text(out, style->tail);
    return output_pause(lister->output, err);
}

int listing_write(const struct profile *profile, const struct listing_style *style,
                  struct output *output, struct error *err) {
    AUTO_FREE struct string *tasks = xnew(struct string, profile->labels.len);
    AUTO_FREE struct string *events = xnew(struct string, profile->metadata.events.len);
    AUTO_FREE struct string *frames = xnew(struct string, profile->locations.len);
    AUTO_FREE bool *truncated = profile_find_truncated(profile);
    struct lister lister = {profile, style, output, tasks, events, frames, truncated};
    for (uint32_t id = 0; id < profile->labels.len; id++) {
        style->task(&lister.scratch, profile, profile_label(profile, id));
        tasks[id] = keep_scratch(&lister);
    }
    for (uint32_t id = 0; id < profile->metadata.events.len; id++) {
        style->event(&lister.scratch, profile->metadata.events.items[id].name);
        events[id] = keep_scratch(&lister);
    }
    int r = profile_each_sample(profile, write_sample, &lister, err);
    arena_free(&lister.arena);
    buffer_free(&lister.scratch);
    return r;
}
