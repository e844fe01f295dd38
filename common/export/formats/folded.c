/* Folded stacks: `comm;outermost;...;leaf WEIGHT`. The lines are the walk of a tree of words whose
 * siblings are in order, so they come out sorted and merged without ever being compared. */
#include "base/clock.h"
#include "base/text.h"
#include "export/formats/formats.h"
#include "export/stack_tree.h"

struct folder {
    const struct profile *profile;
    struct stack_tree tree;
    uint64_t *weights; /* of each node */
    struct buffer scratch;
};

/* The format has no quoting, so a semicolon in a name becomes a colon. */
static uint32_t intern_word(struct folder *folder, uint32_t text, bool is_kernel) {
    struct buffer *word = &folder->scratch;
    word->len = 0;
    text_append_printable(word, profile_text(folder->profile, text));
    for (char *at = buffer_text(word); (at = strchr(at, ';'));)
        *at = ':';
    if (is_kernel)
        buffer_put_text(word, "_[k]");
    return strings_intern(&folder->tree.words, buffer_text(word));
}

/* Whether numbers of samples would give every stack its true share. */
static bool has_fixed_period(const struct profile *profile, uint32_t event) {
    const struct event_info *info = &profile->metadata.events.items[event];
    vec_foreach(cell, &profile->cells) {
        if (cell->key.event == event &&
            cell->period != cell->samples * (info->total / info->samples))
            return false;
    }
    return true;
}

static void grow_tree(struct folder *folder, uint32_t event) {
    const struct profile *profile = folder->profile;
    AUTO_FREE uint32_t *of_location = xnew(uint32_t, profile->locations.len);
    for (uint32_t id = 0; id < profile->locations.len; id++) {
        const struct code_location *location = profile_location(profile, id);
        of_location[id] = intern_word(folder, location->sym, location->flags & LOCATION_KERNEL);
    }
    AUTO_FREE uint32_t *of_label = xnew(uint32_t, profile->labels.len);
    for (uint32_t id = 0; id < profile->labels.len; id++)
        of_label[id] =
            intern_word(folder, profile_task_name(profile, profile_label(profile, id)), false);

    AUTO_FREE uint32_t *of_cell =
        stack_tree_add(&folder->tree, profile, event, of_location, of_label);
    stack_tree_link(&folder->tree);
    folder->weights = xnew(uint64_t, folder->tree.nodes.len);
    bool wall = profile->needs & NEED_WALL; /* which is written in microseconds */
    bool counts = !wall && !(profile->needs & NEED_HOLDINGS) && profile->samples &&
                  has_fixed_period(profile, event);
    vec_foreach(cell, &profile->cells)
        folder->weights[of_cell[cell - profile->cells.items]] +=
            counts ? cell->samples : cell->period;
    for (size_t id = 0; wall && id < folder->tree.nodes.len; id++)
        folder->weights[id] = (folder->weights[id] + NS_PER_USEC / 2) / NS_PER_USEC;
}

static int write_lines(struct folder *folder, struct output *output, struct error *err) {
    const struct word_node *nodes = folder->tree.nodes.items;
    const struct string *words = folder->tree.words.all.items;
    struct buffer *line = &folder->scratch;
    line->len = 0;
    for (uint32_t id = nodes[0].first_child; id;) {
        buffer_put(line, words[nodes[id].key.word].text, words[nodes[id].key.word].length);
        if (folder->weights[id]) {
            buffer_put(&output->pending, line->data, line->len);
            buffer_put_u8(&output->pending, ' ');
            buffer_put_decimal(&output->pending, folder->weights[id], 1);
            buffer_put_u8(&output->pending, '\n');
            int r = output_pause(output, err);
            if (r < 0)
                return r;
        }
        buffer_put_u8(line, ';');
        uint32_t next = nodes[id].first_child;
        for (; id && !next; id = nodes[id].key.parent) {
            line->len -= words[nodes[id].key.word].length + 1;
            next = nodes[id].next_sibling;
        }
        id = next;
    }
    return 0;
}

int export_folded(struct profile *profile, const struct export_options *options,
                  struct output *output, struct error *err) {
    uint32_t event = profile_main_event(profile);
    metadata_warn_of_other_events(&profile->metadata, event);
    struct folder folder = {.profile = profile};
    grow_tree(&folder, event);
    int r = write_lines(&folder, output, err);

    stack_tree_free(&folder.tree);
    free(folder.weights);
    buffer_free(&folder.scratch);
    return r;
}
