/* Puts questions to a store. Parameters are JSON with single quotes, and every call and reply is
 * checked against the interface. */
#pragma once

#include "base/json.h"
#include "synthetic.h"
#include "unit.h"

/* In memory, where closing a slice does not wait for a disk. */
#define SCRATCH_DIR "/dev/shm"

#define AT(usec) (SYNTHETIC_START_USEC + (usec))

/* The reply, or NULL with `err` set. Takes over the tree. `observer` may be NULL. */
json_object *ask_tree(struct tree *tree, const char *method, const char *parameters,
                      const struct observer *observer, struct error *err);

/* These must be answered. */
json_object *ask(const struct synthetic *store, const char *method, const char *format, ...)
    PRINTF_LIKE(3, 4);
char *ask_folded(const struct synthetic *store);

/* An observer's `write`, whose context is a buffer. */
int collect_export(void *context, const void *data, size_t size_bytes, bool is_text);

static inline json_object *of_event(json_object *reply, const char *key) {
    return json_get(json_at(json_get(reply, "events"), 0), key);
}

static inline int64_t quality(json_object *reply, const char *key) {
    return json_get_int(json_get(reply, "quality"), key, -1);
}

/* A member of any type, as text. */
static inline const char *shown(json_object *object, const char *key) {
    return json_object_get_string(json_get(object, key)) ?: "";
}
