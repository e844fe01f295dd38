#include "protocol/replies/annotation.h"

#include "base/text.h"

static const char *text_of(const struct annotation *annotation, uint32_t id) {
    return strings_text(&annotation->texts, id);
}

static bool has_callers(const struct annotation *annotation) {
    return annotation->functions.profile->needs & NEED_CALLERS;
}

static void add_shares(json_object *object, struct shares shares, bool with_children) {
    json_set_uint(object, "samples", shares.samples);
    json_set_uint(object, "self", shares.self);
    if (with_children)
        json_set_uint(object, "children", shares.children);
}

static json_object *add_function(json_object *object, const struct annotation *annotation,
                                 uint32_t id) {
    const struct profile *profile = annotation->functions.profile;
    const struct sampled_function *function = &annotation->functions.all.items[id];
    json_set_text(object, "sym", profile_text(profile, function->key.sym));
    json_set_text(object, "dso", profile_text(profile, function->key.dso));
    json_set_text(object, "build", profile_text(profile, function->key.build));
    json_set_uint(object, "start", function->key.start);
    if (function->key.flags & LOCATION_LANGUAGE)
        json_set_text(object, "language",
                      language_name(profile_location(profile, function->location)->language));
    add_shares(object, function->shares, has_callers(annotation));
    return object;
}

static void add_line_key(json_object *object, const struct annotation *annotation, uint32_t line) {
    if (line == NO_LINE)
        return;
    struct line_key key = annotation->lines.items[line].key;
    json_set_text(object, "file", text_of(annotation, annotation->files.items[key.file].key));
    json_set_uint(object, "line", key.number);
}

static void add_files(json_object *list, const struct annotation *annotation) {
    vec_foreach(file, &annotation->files) {
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "file", text_of(annotation, file->key));
        AUTO(buffer_free) struct buffer digits = {};
        text_append_hex(&digits, file->md5.bytes, sizeof(file->md5.bytes));
        if (file->has_md5)
            json_set_text(entry, "md5", buffer_text(&digits));
    }
}

static int compare_lines(const void *a, const void *b, void *context) {
    const struct annotated_line *lines = context;
    struct line_key left = lines[*(const uint32_t *)a].key, right = lines[*(const uint32_t *)b].key;
    return COMPARE(left.file, right.file) ?: COMPARE(left.number, right.number);
}

static void add_lines(json_object *list, const struct annotation *annotation) {
    AUTO(vec_free) VEC(uint32_t) order = {};
    for (uint32_t line = 0; line < annotation->lines.len; line++)
        vec_push(&order, line);
    vec_sort(&order, compare_lines, annotation->lines.items);
    vec_foreach(line, &order) {
        json_object *entry = json_set_object(list, NULL);
        add_line_key(entry, annotation, *line);
        add_shares(entry, annotation->shares[annotation->instructions.len + *line], true);
    }
}

static void add_frames(json_object *entry, const struct annotation *annotation,
                       const struct annotated_instruction *instruction) {
    const struct annotated_frame *frames = &annotation->frames.items[instruction->first_frame];
    add_line_key(entry, annotation, frames[instruction->frame_count - 1].line);
    json_object *calls = instruction->frame_count > 1 ? json_set_array(entry, "inlined") : NULL;
    for (size_t i = 1; i < instruction->frame_count; i++) {
        json_object *call = json_set_object(calls, NULL);
        json_set_text(call, "sym", text_of(annotation, frames[i].sym));
        add_line_key(call, annotation, frames[i - 1].line);
    }
}

static void add_instructions(json_object *list, const struct annotation *annotation) {
    vec_foreach(instruction, &annotation->instructions) {
        json_object *entry = json_set_object(list, NULL);
        json_set_uint(entry, "address", instruction->address);
        if (instruction->size_bytes) {
            json_set_uint(entry, "size", instruction->size_bytes);
            json_set_text(entry, "text", text_of(annotation, instruction->text));
        }
        if (instruction->frame_count)
            add_frames(entry, annotation, instruction);
        add_shares(entry, annotation->shares[instruction - annotation->instructions.items],
                   has_callers(annotation));
        if (instruction->target && instruction->target <= INT64_MAX)
            json_set_uint(entry, "target", instruction->target);
        if (instruction->target_sym)
            json_set_text(entry, "target_sym", text_of(annotation, instruction->target_sym));
        if (instruction->is_target)
            json_set_bool(entry, "is_target", true);
    }
}

void reply_add_annotation(json_object *reply, const struct annotation *annotation) {
    const struct metadata *metadata = &annotation->functions.profile->metadata;
    if (metadata->events.len) {
        const struct event_info *event = &metadata->events.items[annotation->functions.event];
        json_set_text(reply, "event", event->name);
        json_set_text(reply, "unit", event->unit);
        json_set_uint(reply, "total", event->total);
    }
    if (annotation->message) {
        json_set_text(reply, "message", annotation->message);
        json_object *candidates = json_set_array(reply, "candidates");
        vec_foreach(id, &annotation->choice.ids)
            add_function(json_set_object(candidates, NULL), annotation, *id);
    } else {
        json_object *function = add_function(json_set_object(reply, "function"), annotation,
                                             annotation->choice.ids.items[0]);
        if (annotation->built_usec)
            json_set_int(function, "built_usec", annotation->built_usec);
    }
    add_files(json_set_array(reply, "files"), annotation);
    add_lines(json_set_array(reply, "lines"), annotation);
    add_instructions(json_set_array(reply, "instructions"), annotation);
}
