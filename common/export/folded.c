/* Folded stacks: `comm;outermost;...;leaf SAMPLES`. The lines are the walk of a tree of words whose
 * siblings are in order, so they come out sorted and merged without ever being compared. */
#include "base/text.h"
#include "export/formats.h"

#define NO_WORD UINT32_MAX

struct word_node {
    struct word_key {
        uint32_t parent, word;
    } key;
    uint32_t first_child, next_sibling; /* 0, the root, for none */
    uint64_t samples;
};

struct folder {
    const struct profile *profile;
    struct strings words;
    uint32_t *word_of_site;
    TABLE(struct word_node) nodes;
    struct placed {
        uint32_t comm_node, node; /* the node that a path last had, and below which name */
    } * placed;
    VEC(uint32_t) lineage;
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
    return strings_intern(&folder->words, buffer_text(word));
}

static uint32_t place(struct folder *folder, uint32_t comm_node, uint32_t path) {
    const struct profile *profile = folder->profile;
    for (; path != PATH_ROOT && folder->placed[path].comm_node != comm_node;
         path = profile_path(profile, path)->parent)
        vec_push(&folder->lineage, path);
    struct word_key key = {path == PATH_ROOT ? comm_node : folder->placed[path].node};
    while (folder->lineage.len) {
        path = folder->lineage.items[--folder->lineage.len];
        key.word = folder->word_of_site[profile_path(profile, path)->site];
        key.parent = table_intern(&folder->nodes, &key);
        folder->placed[path] = (struct placed){comm_node, key.parent};
    }
    return key.parent;
}

/* One label at a time, so that a path is still placed when the next stack through it comes. */
static void place_cells(struct folder *folder, uint32_t event, const uint32_t *node_of_label) {
    const struct profile *profile = folder->profile;
    /* A list of cells for each label, by id plus one. */
    AUTO_FREE uint32_t *first = xnew(uint32_t, profile->labels.len);
    AUTO_FREE uint32_t *next = xnew(uint32_t, profile->cells.len + 1);
    for (uint32_t id = 0; id < profile->cells.len; id++) {
        const struct cell_key *key = &profile->cells.items[id].key;
        if (key->event == event)
            next[id + 1] = TAKE(first[key->label], id + 1);
    }
    for (uint32_t label = 0; label < profile->labels.len; label++) {
        for (uint32_t at = first[label]; at; at = next[at]) {
            const struct cell *cell = &profile->cells.items[at - 1];
            uint32_t node = place(folder, node_of_label[label], cell->key.stack);
            folder->nodes.items[node].samples += cell->samples;
        }
    }
}

static void grow_tree(struct folder *folder, uint32_t event) {
    const struct profile *profile = folder->profile;
    for (uint32_t id = 0; id < profile->sites.len; id++) {
        const struct site *site = profile_site(profile, id);
        folder->word_of_site[id] = intern_word(folder, site->sym, site->flags & SITE_KERNEL);
    }
    struct word_key root = {0, NO_WORD};
    table_put(&folder->nodes, &root, NULL);
    AUTO_FREE uint32_t *node_of_label = xnew(uint32_t, profile->labels.len);
    for (uint32_t id = 0; id < profile->labels.len; id++) {
        struct word_key key = {0, intern_word(folder, profile_label(profile, id)->comm, false)};
        node_of_label[id] = table_intern(&folder->nodes, &key);
    }
    place_cells(folder, event, node_of_label);
}

static int compare_words_backwards(const void *a, const void *b, void *words) {
    return strcmp(strings_text(words, *(const uint32_t *)b),
                  strings_text(words, *(const uint32_t *)a));
}

/* Files the nodes under their words, and then, from the last word back, under their parents. */
static void link_siblings(struct folder *folder) {
    struct word_node *nodes = folder->nodes.items;
    AUTO_FREE uint32_t *first_of_word = xnew(uint32_t, folder->words.all.len);
    for (uint32_t id = 1; id < folder->nodes.len; id++) {
        nodes[id].next_sibling = first_of_word[nodes[id].key.word];
        first_of_word[nodes[id].key.word] = id;
    }
    AUTO(vec_free) VEC(uint32_t) order = {};
    for (uint32_t word = 0; word < folder->words.all.len; word++)
        vec_push(&order, word);
    vec_sort(&order, compare_words_backwards, &folder->words);
    vec_foreach(word, &order) {
        for (uint32_t id = first_of_word[*word], next; id; id = next) {
            next = nodes[id].next_sibling;
            nodes[id].next_sibling = nodes[nodes[id].key.parent].first_child;
            nodes[nodes[id].key.parent].first_child = id;
        }
    }
}

static void put_count(struct buffer *out, uint64_t count) {
    char digits[24], *end = digits + sizeof(digits), *at = end;
    for (*--at = '\n'; count; count /= 10)
        *--at = (char)('0' + count % 10);
    *--at = ' ';
    buffer_put(out, at, (size_t)(end - at));
}

static int write_lines(struct folder *folder, struct output *output, struct error *err) {
    const struct word_node *nodes = folder->nodes.items;
    const struct string *words = folder->words.all.items;
    struct buffer *line = &folder->scratch;
    line->len = 0;
    for (uint32_t id = nodes[0].first_child; id;) {
        buffer_put(line, words[nodes[id].key.word].text, words[nodes[id].key.word].length);
        if (nodes[id].samples) {
            buffer_put(&output->pending, line->data, line->len);
            put_count(&output->pending, nodes[id].samples);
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

int export_folded(struct profile *profile, struct output *output, struct error *err) {
    uint32_t event = profile_main_event(profile);
    if (profile->samples && profile->facts.events.items[event].samples != profile->samples)
        facts_warn(&profile->facts,
                   "folded stacks hold one event, and these are of %s; choose with --event",
                   profile->facts.events.items[event].name);
    struct folder folder = {
        .profile = profile,
        .word_of_site = xnew(uint32_t, profile->sites.len),
        .placed = xnew(struct placed, profile->paths.len),
    };
    grow_tree(&folder, event);
    link_siblings(&folder);
    int r = write_lines(&folder, output, err);

    strings_free(&folder.words);
    free(folder.word_of_site);
    table_free(&folder.nodes);
    free(folder.placed);
    vec_free(&folder.lineage);
    buffer_free(&folder.scratch);
    return r;
}
