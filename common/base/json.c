#include "base/json.h"

#include "base/text.h"

json_object *json_text(const char *text) {
    if (text_is_utf8(text))
        return json_object_new_string(text);
    AUTO(buffer_free) struct buffer valid = {};
    text_append_utf8(&valid, text);
    return json_object_new_string(buffer_text(&valid));
}

json_object *json_set(json_object *parent, const char *key, json_object *value) {
    if (key)
        json_object_object_add(parent, key, value);
    else
        json_object_array_add(parent, value);
    return value;
}

json_object *json_get(const json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

const char *json_get_text(const json_object *object, const char *key, const char *fallback) {
    json_object *value = json_get(object, key);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : fallback;
}

int64_t json_get_int(const json_object *object, const char *key, int64_t fallback) {
    json_object *value = json_get(object, key);
    return json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : fallback;
}

bool json_get_bool(const json_object *object, const char *key, bool fallback) {
    json_object *value = json_get(object, key);
    return json_object_is_type(value, json_type_boolean) ? json_object_get_boolean(value)
                                                         : fallback;
}

size_t json_length(const json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

const char *json_format(json_object *object) {
    return json_object_to_json_string_ext(object,
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}
