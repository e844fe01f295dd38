/* Shorthand over json-c. Strings that go in come out as valid UTF-8 whatever bytes they held. The
 * getters take a NULL object, and treat a member that is null or of another type as absent. */
#pragma once

#include <json-c/json.h>

#include "base/cleanup.h"

DEFINE_AUTO(json_object *, json_object_put)
#define AUTO_JSON AUTO(json_object_putp)

json_object *json_text(const char *text);

/* The interface's integers are signed, so a count stops at INT64_MAX. */
static inline json_object *json_count(uint64_t count) {
    return json_object_new_int64((int64_t)MIN(count, INT64_MAX));
}

/* Takes over `value`, and returns it. With a NULL `key`, `parent` is an array to append to. */
json_object *json_set(json_object *parent, const char *key, json_object *value);

#define json_set_text(parent, key, text) json_set(parent, key, json_text(text))
#define json_set_int(parent, key, n) json_set(parent, key, json_object_new_int64((int64_t)(n)))
#define json_set_uint(parent, key, n) json_set(parent, key, json_count(n))
#define json_set_double(parent, key, x) json_set(parent, key, json_object_new_double(x))
#define json_set_bool(parent, key, flag) json_set(parent, key, json_object_new_boolean(flag))
#define json_set_object(parent, key) json_set(parent, key, json_object_new_object())
#define json_set_array(parent, key) json_set(parent, key, json_object_new_array())

json_object *json_get(const json_object *object, const char *key);
const char *json_get_text(const json_object *object, const char *key, const char *fallback);
int64_t json_get_int(const json_object *object, const char *key, int64_t fallback);
bool json_get_bool(const json_object *object, const char *key, bool fallback);

/* The length of an array; 0 for anything else. */
size_t json_length(const json_object *array);
#define json_at(array, index) json_object_array_get_idx(array, index)

/* On one line. The text belongs to `object`. */
const char *json_format(json_object *object);
