/* A function in a file: its code, the listing of that, and what debug files say of each address. */
#include "elf/folded.h"
#include "query/annotate/annotation.h"
#include "query/sources/merged.h"
#include "symbolize/code_lookup.h"
#include "symbolize/debug_lookup.h"

/* Of the copies of one build, and of the inputs, that are asked for the code. */
#define MAX_MODULES 8
#define MAX_INPUTS 8

struct native {
    struct annotation *annotation;
    const struct observer *observer;
    const uint64_t *positions;
    size_t count;

    struct source *source; /* that `code` is of; NULL while none has the file's table */
    struct source *opened; /* that, if it is one of several inputs */
    struct code code;
    struct found_code found;
    struct buffer text;
};

static struct metadata *metadata_of(const struct native *native) {
    return &native->annotation->functions.profile->metadata;
}

static bool has_all_code(const struct native *native) {
    return native->source && !native->found.obstacle.message[0];
}

static void try_module(struct native *native, struct source *source, uint32_t module) {
    struct code code = {.module = {MODULE_UNKNOWN, "", "", ""}};
    if (module != UNWIND_NO_MODULE)
        source->ops->load(source, module, &code);
    if (!code.image || code.module.kind != MODULE_FILE) {
        if (!native->source)
            error_set(&native->found.obstacle, ERROR_FAILED, "%s",
                      code.module.failure[0] ? code.module.failure : "the code is in no file");
        return;
    }
    AUTO(found_code_free) struct found_code found = {};
    code_lookup(source, &code, native->positions, native->count, native->observer, &found);
    if (native->source && found.pieces.all.len <= native->found.pieces.all.len)
        return;
    native->source = source;
    native->code = code;
    found = TAKE(native->found, found);
}

/* One build can be several modules, as when containers each have a copy. */
static void try_modules(struct native *native, struct source *source,
                        const struct sampled_functions *functions, uint32_t id) {
    AUTO(table_free) TABLE(struct { uint32_t key; }) modules = {};
    for (uint32_t i = 0; i < functions->of_location.len && modules.len < MAX_MODULES; i++) {
        if (functions->of_location.items[i] != id)
            continue;
        struct place place =
            profile_place(functions->profile, profile_location(functions->profile, i));
        table_intern(&modules, &place.module);
    }
    vec_foreach(module, &modules)
        if (!has_all_code(native))
            try_module(native, source, module->key);
}

/* A merged profile has no modules, so the inputs are asked again, until one has the code. */
static void try_inputs(struct native *native, struct source *merged, const struct query *query) {
    const struct annotation *annotation = native->annotation;
    error_set(&native->found.obstacle, ERROR_FAILED,
              "no input that can be read twice has the function; give one -i");
    for (size_t index = 0, tried = 0;
         index < merged_count(merged) && tried < MAX_INPUTS && !has_all_code(native); index++) {
        AUTO(source_freep) struct source *input = merged_open_input(merged, index);
        AUTO(sampled_functions_free) struct sampled_functions functions = {};
        struct query own = *query;
        own.needs = annotation->functions.profile->needs;
        own.filter_callers = own.needs & NEED_CALLERS;
        if (input)
            source_bound_query(input, &own);
        if (!input || sampled_functions_build(input, &own, &functions, &(struct error){}) < 0)
            continue;
        for (uint32_t id = 0; id < functions.all.len; id++) {
            struct sampled_function *function = &functions.all.items[id];
            /* The merged profile has no number for a file without a build id. */
            if (!sampled_functions_text(&annotation->functions,
                                        annotation_function(annotation)->key.build)[0] &&
                !profile_text(functions.profile,
                              profile_place(functions.profile,
                                            profile_location(functions.profile, function->location))
                                  .build_id)[0])
                function->key.build = strings_intern(&functions.profile->strings, "");
            if (!sampled_functions_share_code(&annotation->functions,
                                              annotation->choice.ids.items[0], &functions, id))
                continue;
            tried++;
            try_modules(native, input, &functions, id);
            break;
        }
        if (native->source == input)
            input = TAKE(native->opened, input);
    }
}

static int compare_instructions(const void *a, const void *b, void *context) {
    return COMPARE(((const struct annotated_instruction *)a)->position,
                   ((const struct annotated_instruction *)b)->position);
}

static uint32_t intern_name(struct native *native, const char *symbol, uint64_t into) {
    native->text.len = 0;
    folded_append_title(&native->text, symbol);
    native->text.len = strlen(buffer_text(&native->text));
    if (into)
        buffer_printf(&native->text, "+%#" PRIx64, into);
    return strings_intern(&native->annotation->texts, buffer_text(&native->text));
}

static bool is_folded(const struct native *native) {
    struct image_function found = {};
    image_find_function(native->code.image, native->positions[0], &found);
    return found.name && folded_is_list(found.name);
}

/* A snapshot file has the answer for only some addresses, so files on this machine come first. */
static bool ask_debug_files(const struct native *native, bool wants_lines,
                            const uint64_t *addresses, size_t count,
                            struct debug_answer_source *ret) {
    struct debug_lookup_request request = {
        &native->code.module, native->code.image, wants_lines, addresses, count, native->observer};
    request.skips_symbols = wants_lines && !is_folded(native); /* which tell whose a line is */
    debug_lookup(native->source, &request, ret);
    if (!native->source->origin || ret->answer.has_lines || ret->answer.texts.len > 1)
        return true;
    debug_answer_source_free(ret);
    *ret = (struct debug_answer_source){};
    request.takes_part = true;
    debug_lookup(native->source, &request, ret);
    return false;
}

struct target {
    uint64_t key; /* the address */
    uint64_t into;
    uint32_t sym;
};

/* Names the targets outside the function, by its image, its file or a debug file. */
static void name_targets(struct native *native) {
    struct annotation *annotation = native->annotation;
    AUTO(table_free) TABLE(struct target) targets = {};
    AUTO(vec_free) VEC(uint64_t) unnamed = {};
    vec_foreach(instruction, &annotation->instructions) {
        const struct code_piece *piece =
            code_pieces_find(&native->found.pieces, instruction->position);
        struct image_function found = {};
        uint64_t offset;
        bool is_new = false;
        if (piece && code_lookup_target(native->code.image, piece, instruction->target, &offset))
            table_put(&targets, &instruction->target, &is_new);
        if (!is_new)
            continue;
        struct target *target = vec_last(&targets);
        const struct found_target *read = table_find(&native->found.targets, &target->key);
        if (image_find_function(native->code.image, offset, &found))
            target->into = target->key - found.start;
        if (read && !found.name) {
            target->into = read->into;
            found.name = read->symbol;
        }
        if (found.name)
            target->sym = intern_name(native, found.name, target->into);
        else
            vec_push(&unnamed, target->key);
    }
    AUTO(debug_answer_source_free) struct debug_answer_source said = {};
    vec_sort(&unnamed, vec_compare_u64, NULL);
    if (unnamed.len)
        ask_debug_files(native, false, unnamed.items, unnamed.len, &said);
    for (size_t i = 0; i < said.answer.places.len; i++) {
        struct target *target = table_find(&targets, &unnamed.items[i]);
        uint32_t symbol = said.answer.places.items[i].symbol;
        if (symbol)
            target->sym = intern_name(native, said.answer.texts.items[symbol], target->into);
    }
    vec_foreach(instruction, &annotation->instructions) {
        const struct target *target = table_find(&targets, &instruction->target);
        instruction->target_sym = target ? target->sym : 0;
    }
}

static void mark_targets(struct annotation *annotation) {
    AUTO(table_free) TABLE(struct { uint64_t key; }) targets = {};
    vec_foreach(instruction, &annotation->instructions)
        if (instruction->target)
            table_intern(&targets, &instruction->target);
    vec_foreach(instruction, &annotation->instructions)
        instruction->is_target = table_find(&targets, &instruction->address);
}

static void add_listing(struct native *native) {
    struct annotation *annotation = native->annotation;
    struct code_pieces *pieces = &native->found.pieces;
    for (size_t i = 0; i < native->count; i++) {
        struct code_piece *piece = code_pieces_find(pieces, native->positions[i]);
        if (piece)
            vec_push(&piece->sampled, (uint32_t)(native->positions[i] - piece->offset));
    }
    AUTO(disassembly_free) struct disassembly listing = {};
    if (code_lookup_list(native->source, pieces, RESOLVE_LISTING, native->observer, &listing,
                         &native->found.obstacle) < 0)
        return code_pieces_free(pieces);
    if (listing.obstacle[0])
        error_set(&native->found.obstacle, ERROR_UNSUPPORTED, "%s", listing.obstacle);
    vec_foreach(listed, &listing.all) {
        const struct code_piece *piece = &pieces->all.items[listed->piece];
        vec_push(&annotation->instructions,
                 {piece->offset + (listed->address - piece->address), listed->address,
                  listed->size_bytes, strings_intern(&annotation->texts, listed->text),
                  .target = listed->target});
    }
}

/* A sample that is in no piece stands for an instruction of which only the address is known. */
static void add_instructions(struct native *native) {
    struct annotation *annotation = native->annotation;
    if (native->found.pieces.all.len)
        add_listing(native);
    for (const uint64_t *at = native->positions; at < native->positions + native->count; at++)
        if (!code_pieces_find(&native->found.pieces, *at))
            vec_push(&annotation->instructions,
                     {*at, native->source ? image_address(native->code.image, *at) : *at});
    vec_sort(&annotation->instructions, compare_instructions, NULL);
    mark_targets(annotation);
    if (native->found.obstacle.message[0])
        metadata_warn(metadata_of(native), "Instructions are missing: %s",
                      native->found.obstacle.message);
}

static void add_frames(struct native *native, const struct debug_answer *answer,
                       const struct debug_place *place, struct annotated_instruction *instruction) {
    struct annotation *annotation = native->annotation;
    instruction->first_frame = (uint32_t)annotation->frames.len;
    instruction->frame_count = place->frame_count;
    for (size_t i = 0; i < place->frame_count; i++) {
        const struct debug_frame *frame = &answer->frames.items[place->first_frame + i];
        struct annotated_frame own = {
            i ? intern_name(native, answer->texts.items[frame->function], 0) : 0,
            annotation_add_line(annotation, answer->texts.items[frame->file], frame->line)};
        vec_push(&annotation->frames, own);
    }
}

static void add_checksums(struct annotation *annotation, const struct debug_answer *answer) {
    vec_foreach(checksum, &answer->checksums) {
        uint32_t path = strings_find(&annotation->texts, answer->texts.items[checksum->file]);
        struct annotated_file *file = table_find(&annotation->files, &path);
        if (file)
            *file = (struct annotated_file){path, true, checksum->md5};
    }
}

static void warn_of_lines(struct native *native, const struct debug_answer *answer, bool is_whole) {
    const char *obstacle = answer->places.len ? answer->obstacle : "";
    if (obstacle[0] || !answer->has_lines)
        metadata_warn(metadata_of(native), "Lines and inlined calls are missing: %s",
                      obstacle[0] ? obstacle : NO_DEBUG_FILE_CAUSE);
    else if (native->annotation->lines.len == 0)
        metadata_warn(metadata_of(native), "Lines and inlined calls are missing: the file's debug "
                                           "information does not describe this function");
    else if (!is_whole)
        metadata_warn(metadata_of(native),
                      "Lines are missing for instructions without samples: the snapshot file has "
                      "those for its busiest functions only; install the debug symbols");
    if (is_folded(native) && native->annotation->lines.len)
        metadata_warn(metadata_of(native), "The linker folded several functions into this code, so "
                                           "the lines may be another's; link without --icf");
}

/* The sampled addresses are asked about too, since a snapshot file may have no others. */
static void add_lines(struct native *native) {
    struct annotation *annotation = native->annotation;
    AUTO(vec_free) VEC(uint64_t) addresses = {};
    vec_foreach(instruction, &annotation->instructions)
        vec_push(&addresses, instruction->address);
    for (size_t i = 0; i < native->count; i++)
        vec_push(&addresses, image_address(native->code.image, native->positions[i]));
    vec_sort(&addresses, vec_compare_u64, NULL);
    AUTO(debug_answer_source_free) struct debug_answer_source said = {};
    bool is_whole = ask_debug_files(native, true, addresses.items, addresses.len, &said);

    const struct debug_answer *answer = &said.answer;
    size_t at = 0, undescribed = 0, count = MIN(answer->places.len, addresses.len);
    vec_foreach(instruction, &annotation->instructions) {
        while (at < count && addresses.items[at] < instruction->address)
            at++;
        for (; at < count && !instruction->frame_count &&
               addresses.items[at] - instruction->address < MAX(instruction->size_bytes, 1);
             at++)
            add_frames(native, answer, &answer->places.items[at], instruction);
        undescribed += !instruction->frame_count;
    }
    add_checksums(annotation, answer);
    warn_of_lines(native, answer, is_whole || !undescribed);
}

void annotation_add_native(struct annotation *annotation, struct source *source,
                           const struct query *query, const uint64_t *positions, size_t count) {
    struct native native = {annotation, query->observer, positions, count};
    if (source_is_merged(source))
        try_inputs(&native, source, query);
    else
        try_modules(&native, source, &annotation->functions, annotation->choice.ids.items[0]);
    annotation->built_usec = native.found.built_usec;
    add_instructions(&native);
    if (native.source) {
        name_targets(&native);
        add_lines(&native);
    }
    source_free(native.opened);
    found_code_free(&native.found);
    buffer_free(&native.text);
}
