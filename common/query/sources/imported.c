#include "query/sources/imported.h"

#include "base/json.h"
#include "store/layout.h"

void imported_encode(const struct metadata *metadata, struct buffer *out) {
    AUTO_JSON json_object *notes = json_object_new_object();
    json_set_bool(notes, "wall_clock", !metadata->no_wall_clock);
    json_object *events = json_set_array(notes, "events");
    bool merged = metadata->recorded_events.len > 0;
    for (size_t i = 0; i < (merged ? metadata->recorded_events.len : metadata->events.len); i++) {
        const struct event_info *event =
            (merged ? metadata->recorded_events.items : metadata->events.items) + i;
        json_object *entry = json_set_object(events, NULL);
        json_set_text(entry, "name", event->name);
        json_set_text(entry, "unit", event->unit);
        json_set_uint(entry, "leader", event->leader);
        json_set_bool(entry, "stacks", !event->lacks_stacks);
        json_set_bool(entry, "may_skip_callers", event->may_skip_callers);
    }
    json_object *warnings = json_set_array(notes, "warnings");
    for (size_t i = 0; i < metadata->source_warnings; i++)
        json_set_text(warnings, NULL, metadata->warnings.items[i]);
    buffer_put_text(out, json_format(notes));
}

void imported_read(struct tree *tree, struct metadata *metadata) {
    AUTO(tree_file_release) struct tree_file file = {};
    if (tree->ops->open(tree, IMPORT_FILE, &file) < 0)
        return;
    AUTO(buffer_free) struct buffer text = {};
    buffer_put(&text, file.bytes.at, file.bytes.left);
    AUTO_JSON json_object *notes = json_tokener_parse(buffer_text(&text));
    metadata->damaged_blocks += !notes;
    metadata->no_wall_clock = !json_get_bool(notes, "wall_clock", true);

    const json_object *events = json_get(notes, "events"), *warnings = json_get(notes, "warnings");
    for (size_t i = 0; i < MIN(json_length(events), METADATA_MAX_EVENTS); i++) {
        const json_object *event = json_at(events, i);
        uint32_t id = metadata_add_event(metadata, json_get_text(event, "name", ""),
                                         json_get_text(event, "unit", "events"));
        uint64_t leader = (uint64_t)json_get_int(event, "leader", id);
        metadata->events.items[id].leader = (uint32_t)MIN(leader, id);
        metadata->events.items[id].lacks_stacks = !json_get_bool(event, "stacks", true);
        metadata->events.items[id].may_skip_callers =
            json_get_bool(event, "may_skip_callers", false);
    }
    for (size_t i = 0; i < json_length(warnings); i++)
        metadata_warn(metadata, "%s", json_object_get_string(json_at(warnings, i)) ?: "");
}
