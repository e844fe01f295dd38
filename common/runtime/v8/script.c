#include "runtime/v8/script.h"

#include "base/cleanup.h"

#define DEBUG_INFO_SCRIPT 24
#define NEAR_CHARACTERS 512

static const void *append(uint8_t **at, const void *data, size_t size_bytes) {
    const void *start = *at;
    if (size_bytes)
        *at = mempcpy(*at, data, size_bytes);
    return start;
}

static struct v8_script *keep(struct runtime_process *process, struct runtime_key key,
                              const char *name, struct v8_source_index *index) {
    size_t line_bytes = index->line_ends.len * sizeof(uint32_t), name_bytes = strlen(name) + 1;
    size_t least_bytes = sizeof(struct v8_script) + line_bytes + name_bytes;
    size_t method_bytes = index->methods.len * sizeof(struct v8_method);
    if (least_bytes + method_bytes + index->names.len > RUNTIME_MAX_CACHED_BYTES)
        method_bytes = index->methods.len = index->names.len = 0;
    struct v8_script *script =
        runtime_cache_add(process, key, least_bytes + method_bytes + index->names.len);
    if (!script)
        return NULL;
    uint8_t *at = (uint8_t *)(script + 1);
    script->line_count = (uint32_t)index->line_ends.len;
    script->method_count = (uint32_t)index->methods.len;
    script->line_ends = append(&at, index->line_ends.items, line_bytes);
    script->methods = append(&at, index->methods.items, method_bytes);
    script->class_names = append(&at, index->names.data, index->names.len);
    script->name = append(&at, name, name_bytes);
    return script;
}

static bool is_script(struct runtime_process *process, uint64_t address, int32_t id) {
    const struct v8_layout *layout = process->state;
    return v8_type(process, address) == layout->script_type &&
           v8_smi(v8_field(process, address, V8_SCRIPT_ID)) == id;
}

const struct v8_script *v8_script(struct runtime_process *process, int32_t tid, uint64_t address,
                                  int32_t id) {
    const struct v8_layout *layout = process->state;
    /* Each Isolate has its own ids, and a thread can run several. So the id alone serves only for a
     * script that has moved or gone since the sample. */
    struct runtime_key key = {{V8_CACHED_SCRIPT, (uint32_t)tid, (uint32_t)id, address}};
    struct runtime_key id_key = {{V8_CACHED_LAST_SCRIPT, (uint32_t)tid, (uint32_t)id}};
    struct v8_script *script = runtime_cache_find(process, key);
    if (script)
        return script;
    struct v8_script **last = runtime_cache_find(process, id_key);
    if (!is_script(process, address, id))
        return last ? *last : NULL;

    char name[RUNTIME_PATH_BYTES] = "";
    uint64_t name_string = v8_field(process, address, V8_SCRIPT_NAME);
    if (v8_type(process, name_string) != layout->oddball_type &&
        !v8_read_string(process, name_string, name, sizeof(name)))
        return NULL;
    AUTO(buffer_free) struct buffer storage = {};
    struct v8_characters text;
    uint64_t source = v8_field(process, address, V8_SCRIPT_SOURCE);
    bool has_source =
        v8_read_characters(process, source, 0, V8_MAX_SOURCE_CHARACTERS, &storage, &text) &&
        text.count < V8_MAX_SOURCE_CHARACTERS;
    int32_t line_offset = v8_smi(v8_field(process, address, V8_SCRIPT_LINE_OFFSET));
    if (v8_field(process, address, V8_SCRIPT_SOURCE) != source ||
        v8_field(process, address, V8_SCRIPT_NAME) != name_string ||
        !is_script(process, address, id))
        return NULL; /* the collector ran meanwhile */

    AUTO(v8_source_index_free) struct v8_source_index index = {};
    if (has_source)
        v8_source_index_build(&index, text);
    script = keep(process, key, name, &index);
    if (script) {
        script->has_source = has_source;
        script->line_offset = line_offset;
        if ((last = last ?: runtime_cache_add(process, id_key, sizeof(void *))))
            *last = script;
    }
    return script;
}

uint64_t v8_script_behind(struct runtime_process *process, uint64_t object) {
    const struct v8_layout *layout = process->state;
    int32_t type = v8_type(process, object);
    return type < 0 || type == layout->script_type ? 0
                                                   : v8_field(process, object, DEBUG_INFO_SCRIPT);
}

uint32_t v8_script_line(const struct v8_script *script, uint32_t position) {
    if (!script || !script->has_source)
        return 0;
    uint32_t low = 0;
    for (uint32_t high = script->line_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (script->line_ends[middle] < position)
            low = middle + 1;
        else
            high = middle;
    }
    int64_t line = (int64_t)low + 1 + script->line_offset;
    return low < V8_MAX_LINES && line > 0 ? (uint32_t)line : 0;
}

static int compare_methods(const void *a, const void *b) {
    const struct v8_method *first = a, *second = b;
    return COMPARE(first->position, second->position);
}

const char *v8_script_class(const struct v8_script *script, uint32_t position) {
    const struct v8_method *method =
        script ? bsearch(&(struct v8_method){position}, script->methods, script->method_count,
                         sizeof(*method), compare_methods)
               : NULL;
    return method ? script->class_names + method->class_name : NULL;
}

bool v8_source_may_have(struct runtime_process *process, uint64_t address, uint32_t position,
                        const char *text) {
    AUTO(buffer_free) struct buffer storage = {};
    struct v8_characters near;
    char utf8[3 * 2 * NEAR_CHARACTERS + 1] = "";
    if (!v8_read_characters(process, v8_field(process, address, V8_SCRIPT_SOURCE),
                            position - MIN(position, NEAR_CHARACTERS), 2 * NEAR_CHARACTERS,
                            &storage, &near))
        return true;
    v8_append_utf8(near, utf8, sizeof(utf8));
    return strstr(utf8, text) != NULL;
}
