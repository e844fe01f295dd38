#include "query/annotate/annotation.h"

#include "base/buffer.h"

#define MAX_NAME_BYTES 200

uint32_t annotation_add_line(struct annotation *annotation, const char *file, uint32_t number) {
    if (!file[0] || !number)
        return NO_LINE;
    uint32_t path = strings_intern(&annotation->texts, file);
    struct line_key key = {table_intern(&annotation->files, &path), number};
    return table_intern(&annotation->lines, &key);
}

/* Takes the functions of another query if the name means any of them. Returns a failure only if
 * that query was cancelled: a pipe, for one, cannot be read again. */
static int try_query(struct annotation *annotation, struct source *source,
                     const struct query *query, const struct function_wish *wish,
                     struct error *err) {
    AUTO(sampled_functions_free) struct sampled_functions functions = {};
    AUTO(vec_free) struct function_choice choice = {};
    struct error own = {};
    if (sampled_functions_build(source, query, &functions, &own) < 0)
        return own.kind == ERROR_CANCELLED ? error_set(err, own.kind, "%s", own.message) : 0;
    function_choice_match(&functions, query, wish, &choice);
    if (choice.ids.len == 0)
        return 0;
    functions = TAKE(annotation->functions, functions);
    choice = TAKE(annotation->choice, choice);
    return 1;
}

/* For a name that only an inlined call has: chooses the functions that it is inlined in. */
static int try_inlined(struct annotation *annotation, struct source *source, struct query query,
                       const struct function_wish *wish, struct error *err) {
    AUTO(annotation_free) struct annotation inlined = {};
    query.needs |= NEED_INLINE;
    int r = try_query(&inlined, source, &query, wish, err);
    inlined.choice.ids.len = MIN(inlined.choice.ids.len, MAX_CANDIDATES);
    for (uint32_t id = 0; r > 0 && id < annotation->functions.all.len; id++) {
        bool is_host = false;
        vec_foreach(call, &inlined.choice.ids)
            is_host |=
                sampled_functions_share_code(&annotation->functions, id, &inlined.functions, *call);
        if (is_host && annotation->functions.all.items[id].shares.children)
            vec_push(&annotation->choice.ids, id);
    }
    function_choice_sort(&annotation->functions, &annotation->choice);
    return r;
}

/* How to tell the candidates apart. */
static const char *advice(const struct annotation *annotation) {
    const struct sampled_function_key *one = &annotation_function(annotation)->key;
    bool has_names = false, has_files = false, has_builds = false;
    vec_foreach(id, &annotation->choice.ids) {
        const struct sampled_function_key *other = &annotation->functions.all.items[*id].key;
        has_names |= other->sym != one->sym;
        has_files |= other->dso != one->dso;
        has_builds |= other->build != one->build;
    }
    return has_names    ? "give one's whole name"
           : has_files  ? "choose one with --dso"
           : has_builds ? "choose one with --build, or by a shorter window"
                        : "choose one with --start";
}

static void describe_unknown(struct annotation *annotation, const struct query *query,
                             const struct function_wish *wish) {
    struct metadata *metadata = &annotation->functions.profile->metadata;
    if (metadata->languages && query->frames == FRAMES_MIXED)
        metadata_warn(metadata,
                      "A runtime's own functions are left out; --frames native has them.");
    bool are_near =
        function_choice_suggest(&annotation->functions, wish->name, &annotation->choice);
    annotation->message = xasprintf(
        "No sample in this window is in a function called %.*s%s.%s", MAX_NAME_BYTES, wish->name,
        wish->dso || wish->build || wish->start >= 0 ? " with that file, build or start" : "",
        annotation->choice.ids.len == 0 ? ""
        : are_near                      ? " These have a near name."
                                        : " These are the busiest.");
}

static int choose(struct annotation *annotation, struct source *source, struct query *query,
                  const struct function_wish *wish, struct error *err) {
    int r = sampled_functions_build(source, query, &annotation->functions, err);
    if (r < 0)
        return r;
    struct function_choice *choice = &annotation->choice;
    function_choice_match(&annotation->functions, query, wish, choice);
    if (choice->ids.len == 0 && !(query->needs & NEED_CALLERS)) {
        struct query with_callers = *query;
        with_callers.needs |= NEED_CALLERS;
        with_callers.filter_callers = true;
        r = try_query(annotation, source, &with_callers, wish, err);
    }
    bool is_inlined = r >= 0 && choice->ids.len == 0 && annotation->functions.profile->samples;
    if (is_inlined)
        r = try_inlined(annotation, source, *query, wish, err);
    if (r < 0)
        return r;
    if (choice->ids.len == 0)
        describe_unknown(annotation, query, wish);
    else if (choice->ids.len > 1 && is_inlined)
        annotation->message = xasprintf("%.*s is inlined in %zu functions; annotate one of them.",
                                        MAX_NAME_BYTES, wish->name, choice->ids.len);
    else if (choice->ids.len > 1)
        annotation->message = xasprintf("%.*s means %zu functions; %s.", MAX_NAME_BYTES, wish->name,
                                        choice->ids.len, advice(annotation));
    else if (is_inlined)
        metadata_warn(&annotation->functions.profile->metadata,
                      "%.*s has no code of its own, so this is the function that it is inlined in",
                      MAX_NAME_BYTES, wish->name);
    choice->ids.len = MIN(choice->ids.len, MAX_CANDIDATES);
    return 0;
}

typedef TABLE(struct { uint64_t key; }) position_set;

static void note_position(const void *context, uint64_t position, sum_indices *indices,
                          size_t *ret_own) {
    table_intern(*(position_set *const *)context, &position);
}

/* A frame of a language has its line as its position. */
static void find_line(const void *context, uint64_t position, sum_indices *indices,
                      size_t *ret_own) {
    const struct annotation *annotation = context;
    struct line_key key = {0, position <= UINT32_MAX ? (uint32_t)position : 0};
    const struct annotated_line *line = table_find(&annotation->lines, &key);
    if (line)
        vec_push(indices, (uint32_t)(line - annotation->lines.items));
    *ret_own = 1;
}

/* The instruction that holds the position, its line, and the lines of the inlined calls there. */
static void find_instruction(const void *context, uint64_t position, sum_indices *indices,
                             size_t *ret_own) {
    const struct annotation *annotation = context;
    size_t low = 0, high = annotation->instructions.len;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(annotation->instructions.items[middle].position <= position ? &low : &high) = middle;
    }
    const struct annotated_instruction *instruction = &annotation->instructions.items[low];
    vec_push(indices, (uint32_t)low);
    *ret_own = 1;
    for (size_t i = instruction->frame_count; i-- > 0;) {
        uint32_t line = annotation->frames.items[instruction->first_frame + i].line;
        if (line != NO_LINE)
            vec_push(indices, (uint32_t)annotation->instructions.len + line);
        *ret_own += line != NO_LINE && i + 1 == instruction->frame_count;
    }
}

static void add_language(struct annotation *annotation, const position_set *positions) {
    const struct sampled_function_key *key = &annotation_function(annotation)->key;
    struct profile *profile = annotation->functions.profile;
    const char *file = profile_text(profile, key->dso);
    if (file[0] == '[') {
        metadata_warn(&profile->metadata, "Lines are missing: the function has no source file");
        return;
    }
    annotation_add_line(annotation, file, (uint32_t)key->start);
    vec_foreach(line, positions)
        if (line->key > UINT32_MAX ||
            annotation_add_line(annotation, file, (uint32_t)line->key) == NO_LINE)
            metadata_warn(&profile->metadata,
                          "Lines are missing for some samples: the runtime did not know them");
}

static void add_positions(struct annotation *annotation, const position_set *positions) {
    bool is_kernel = annotation_function(annotation)->key.flags & LOCATION_KERNEL;
    metadata_warn(&annotation->functions.profile->metadata,
                  "Instructions and lines are missing: %s",
                  is_kernel ? "the kernel's code is not read; its addresses count from the "
                              "function's start"
                            : "generated code is not kept");
    vec_foreach(position, positions)
        vec_push(&annotation->instructions, {position->key, position->key});
}

int annotation_build(struct annotation *annotation, struct source *source, struct query *query,
                     const struct function_wish *wish, struct error *err) {
    strings_intern(&annotation->texts, "");
    query->needs |= NEED_ADDRESSES;
    query->filter_callers = query->needs & NEED_CALLERS;
    query->points_to_under = false;
    int r = choose(annotation, source, query, wish, err);
    if (r < 0)
        return r;
    metadata_warn_of_other_events(&annotation->functions.profile->metadata,
                                  annotation->functions.event);
    if (annotation->message)
        return 0;

    uint32_t id = annotation->choice.ids.items[0],
             flags = annotation_function(annotation)->key.flags;
    AUTO(table_free) position_set positions = {};
    sampled_functions_count(&annotation->functions, id,
                            &(struct position_sums){note_position, &(position_set *){&positions}});
    vec_sort(&positions, vec_compare_u64, NULL); /* it is not looked up again */
    if (flags & LOCATION_LANGUAGE)
        add_language(annotation, &positions);
    else if (flags)
        add_positions(annotation, &positions);
    else
        annotation_add_native(annotation, source, query, &positions.items->key, positions.len);

    size_t count = annotation->instructions.len + annotation->lines.len;
    annotation->shares = xnew(struct shares, count);
    sampled_functions_count(
        &annotation->functions, id,
        &(struct position_sums){flags & LOCATION_LANGUAGE ? find_line : find_instruction,
                                annotation, annotation->shares, count});
    return 0;
}

void annotation_free(struct annotation *annotation) {
    sampled_functions_free(&annotation->functions);
    vec_free(&annotation->choice.ids);
    free(annotation->message);
    strings_free(&annotation->texts);
    table_free(&annotation->files);
    table_free(&annotation->lines);
    vec_free(&annotation->frames);
    vec_free(&annotation->instructions);
    free(annotation->shares);
}
