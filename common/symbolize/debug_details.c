#include "symbolize/debug_details.h"

#include "base/path.h"
#include "elf/folded.h"

/* Each may hold a whole debug file in memory. */
#define MAX_READERS 4
#define MAX_FILES_LISTED 3

void details_offer(struct details *details, uint64_t module, uint64_t offset, uint32_t *location) {
    uint32_t flags =
        *location & LOCATION_ID_IS_CHAIN ? 0 : profile_location(details->profile, *location)->flags;
    uint32_t key = (uint32_t)module;
    details->met_kernel |= flags & LOCATION_KERNEL;
    if (module == UNWIND_NO_MODULE ||
        flags & (LOCATION_KERNEL | LOCATION_JIT | LOCATION_LANGUAGE) ||
        !(flags & LOCATION_UNNAMED || details->wants_lines))
        return;
    struct detail_module *entry = table_put(&details->modules, &key, NULL);
    vec_push(&entry->addresses, {offset, location});
}

static uint64_t address_of(const struct detail_module *module, uint64_t offset) {
    return module->code.image ? image_address(module->code.image, offset) : offset;
}

static int compare_addresses(const void *a, const void *b, void *context) {
    const struct detail_address *left = a, *right = b;
    return COMPARE(left->address, right->address);
}

/* An export takes lines where there are any, and does not warn that the kernel's code has none. */
static bool are_lines_asked_for(const struct details *details) {
    return details->scan->query->needs & (NEED_INLINE | NEED_LINES);
}

static void ask_debug_files(const struct details *details, struct detail_module *module) {
    vec_foreach(address, &module->addresses)
        address->address = address_of(module, address->offset);
    vec_sort(&module->addresses, compare_addresses, NULL);
    AUTO(vec_free) VEC(uint64_t) addresses = {};
    vec_foreach(address, &module->addresses)
        vec_push(&addresses, address->address);
    struct debug_lookup_request request = {&module->code.module, module->code.image,
                                           details->wants_lines, addresses.items,
                                           addresses.len,        details->scan->query->observer};
    debug_lookup(details->source, &request, &module->said);
    const struct debug_answer *answer = &module->said.answer;
    if (answer->places.len && answer->obstacle[0])
        module->obstacle = answer->obstacle;
    else if (request.wants_lines && !answer->has_lines &&
             (module->code.module.path[0] != '[' || are_lines_asked_for(details)))
        module->obstacle = NO_DEBUG_FILE_CAUSE;
}

static int ask_about_module(void *context, unsigned worker, size_t job, struct error *err) {
    struct details *details = context;
    struct detail_module *module = &details->modules.items[job];
    details->source->ops->load(details->source, module->key, &module->code);
    if (module->code.module.kind != MODULE_FILE)
        module->addresses.len = 0;
    else if (module->code.image)
        ask_debug_files(details, module);
    else if (details->wants_lines)
        module->obstacle =
            module->code.module.failure[0] ? module->code.module.failure : NO_DEBUG_FILE_CAUSE;
    return scan_advance(details->scan, 0, err);
}

/* For one module. */
struct refiner {
    struct details *details;
    struct profile *profile;
    const struct detail_module *module;
    unsigned needs;
    uint32_t *names; /* for each text of the answer: its demangled form's id plus one, or 0 */
    struct buffer text;
};

static void rename_location(struct refiner *refiner, struct code_location *location,
                            uint32_t text) {
    if (!refiner->names[text]) {
        refiner->text.len = 0;
        folded_append_title(&refiner->text, refiner->module->said.answer.texts.items[text]);
        refiner->names[text] =
            strings_intern_bytes(&refiner->profile->strings, buffer_text(&refiner->text),
                                 refiner->text.len) +
            1;
    }
    location->sym = refiner->names[text] - 1;
    location->flags &= ~(uint32_t)LOCATION_UNNAMED;
}

/* `frame` may be NULL. */
static uint32_t place_location(struct refiner *refiner, struct code_location location,
                               const struct debug_frame *frame, uint64_t offset) {
    const struct detail_module *module = refiner->module;
    if (refiner->needs & NEED_LINES) {
        const char *name = basename(module->code.module.path);
        refiner->text.len = 0;
        if (frame && frame->file && frame->line)
            buffer_printf(&refiner->text, "%s:%" PRIu32,
                          module->said.answer.texts.items[frame->file], frame->line);
        else
            buffer_printf(&refiner->text, "%.*s+%#" PRIx64, (int)path_length_undeleted(name), name,
                          address_of(module, offset));
        location.srcline =
            strings_intern(&refiner->profile->strings, buffer_text(&refiner->text)) + 1;
    }
    return table_intern(&refiner->profile->locations, &location);
}

/* Gives the location's place these frames, of which the first is the location's own function. */
static struct code_location with_source_lines(struct refiner *refiner,
                                              struct code_location location,
                                              const struct debug_frame *frames, size_t count) {
    struct profile *profile = refiner->profile;
    if (!(refiner->needs & NEED_SOURCE_LINES) || !location.place)
        return location;
    struct place place = profile_place(profile, &location);
    struct code_location named = location;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && !frames[i].function)
            continue;
        if (i > 0)
            rename_location(refiner, &named, frames[i].function);
        const char *file = refiner->module->said.answer.texts.items[frames[i].file];
        struct source_line line = {named.sym, strings_intern(&profile->strings, file),
                                   frames[i].line, frames[i].first_line, place.source_line};
        place.source_line = table_intern(&profile->source_lines, &line) + 1;
    }
    location.place = table_intern(&profile->places, &place) + 1;
    return location;
}

/* The outermost frame keeps its symbol, so that a function is called the same in every report. */
static uint32_t add_frames(struct refiner *refiner, const struct detail_address *address,
                           struct code_location location, const struct debug_frame *frames,
                           size_t count) {
    struct profile *profile = refiner->profile;
    if (count <= 1 || !(refiner->needs & NEED_INLINE))
        return place_location(refiner, with_source_lines(refiner, location, frames, count),
                              frames ? &frames[count - 1] : NULL, address->offset);

    uint32_t chain = (uint32_t)profile->chains.len;
    vec_push(&profile->chains, 0);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && !frames[i].function)
            continue;
        if (i > 0)
            rename_location(refiner, &location, frames[i].function);
        vec_push(&profile->chains,
                 place_location(refiner, with_source_lines(refiner, location, &frames[i], 1),
                                &frames[i], address->offset));
        profile->chains.items[chain]++;
    }
    return LOCATION_ID_IS_CHAIN | chain;
}

/* The one of a title's names that debug information means by `symbol`, or UINT32_MAX. */
static uint32_t find_name(struct profile *profile, uint32_t title, const char *symbol) {
    AUTO(folded_names_free) struct folded_names names = {};
    for (const char *name = NULL; (name = title_next_name(profile, title, name));)
        folded_names_add_shown(&names, name);
    int id = folded_names_find(&names, symbol);
    return id >= 0 && names.shown.all.items
               ? strings_intern(&profile->strings, strings_text(&names.shown, (uint32_t)id))
               : UINT32_MAX;
}

static uint32_t refine(struct refiner *refiner, const struct detail_address *address,
                       const struct debug_place *place) {
    const struct debug_answer *answer = &refiner->module->said.answer;
    struct code_location location = *profile_location(refiner->profile, *address->location);
    size_t count = place->frame_count;
    const struct debug_frame *frames = count ? &answer->frames.items[place->first_frame] : NULL;
    uint32_t name = place->symbol ?: frames ? frames[0].function : 0;
    /* Of folded functions, a stripped file knows only those that it exports. */
    if (name && (location.flags & LOCATION_UNNAMED || folded_is_list(answer->texts.items[name])))
        rename_location(refiner, &location, name);
    if (!frames || !title_is_folded(refiner->profile, location.sym))
        return add_frames(refiner, address, location, frames, count);

    bool shows_lines = refiner->needs & (NEED_LINES | NEED_SOURCE_LINES);
    if (shows_lines || (refiner->needs & NEED_INLINE && count > 1)) {
        struct code_location own = location;
        own.sym =
            find_name(refiner->profile, location.sym, answer->texts.items[frames[0].function]);
        *table_put(&refiner->details->variants, &address->location, NULL) = (struct detail_variant){
            address->location, own.sym,
            own.sym == UINT32_MAX ? 0 : add_frames(refiner, address, own, frames, count),
            shows_lines && !frames[count - 1].line};
    }
    return place_location(refiner, location, NULL, address->offset);
}

static void refine_module(struct details *details, const struct detail_module *module) {
    const struct debug_answer *answer = &module->said.answer;
    struct refiner refiner = {details, details->profile, module, details->scan->query->needs,
                              xnew(uint32_t, answer->texts.len + 1)};
    static const struct debug_place nowhere;
    for (size_t i = 0; i < module->addresses.len; i++) {
        const struct detail_address *address = &module->addresses.items[i];
        *address->location =
            refine(&refiner, address, answer->places.len ? &answer->places.items[i] : &nowhere);
    }
    free(refiner.names);
    buffer_free(&refiner.text);
}

/* By obstacle, and then those with most addresses first. */
static int compare_obstacles(const void *a, const void *b, void *context) {
    const struct detail_module *left = a, *right = b;
    return strcmp(left->obstacle ?: "", right->obstacle ?: "")
               ?: COMPARE(right->addresses.len, left->addresses.len)
                      ?: strcmp(left->code.module.path, right->code.module.path);
}

/* One warning for all the files that have the same obstacle. */
static void warn(struct details *details) {
    const char *what = details->wants_lines ? "Lines and inlined calls" : "Debug symbols";
    AUTO(buffer_free) struct buffer files = {};
    size_t count = 0;
    vec_sort(&details->modules, compare_obstacles, NULL); /* it is not looked up again */
    vec_foreach(module, &details->modules) {
        if (!module->obstacle)
            continue;
        if (count++ < MAX_FILES_LISTED)
            buffer_printf(&files, "%s%s", files.len ? ", " : "", module->code.module.path);
        if (module < vec_last(&details->modules) && streq(module->obstacle, module[1].obstacle))
            continue;
        if (count > MAX_FILES_LISTED)
            buffer_printf(&files, " and %zu more", count - MAX_FILES_LISTED);
        metadata_warn(&details->profile->metadata, "%s are missing for %s: %s", what,
                      buffer_text(&files), module->obstacle);
        files.len = count = 0;
    }
    if (details->met_kernel && details->wants_lines && are_lines_asked_for(details))
        metadata_warn(&details->profile->metadata,
                      "%s are missing for the kernel, whose debug information is not read", what);
}

int details_ask(struct details *details, struct error *err) {
    return pool_run(MIN(details->scan->workers, MAX_READERS), details->modules.len,
                    ask_about_module, details, err);
}

int details_run(struct details *details, struct error *err) {
    int r = details_ask(details, err);
    if (r < 0)
        return r;
    vec_foreach(module, &details->modules)
        if (module->said.answer.places.len || details->scan->query->needs & NEED_LINES)
            refine_module(details, module);
    warn(details);
    return 0;
}

void details_free(struct details *details) {
    vec_foreach(module, &details->modules) {
        vec_free(&module->addresses);
        debug_answer_source_free(&module->said);
    }
    table_free(&details->modules);
    table_free(&details->variants);
}
