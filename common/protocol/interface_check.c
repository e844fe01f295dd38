/* Walks a JSON value beside its type. */
#include "protocol/interface_types.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "base/buffer.h"

#define QUOTED_MAX_BYTES 60
#define EXACT_DOUBLE_MAX 0x1p53

struct check {
    const char *owner; /* the method or the error */
    bool is_call;
    struct error *err;
};

/* Where a value is. It is put into words only if the value is wrong. */
struct place {
    const struct place *parent; /* NULL for a parameter */
    const char *key;            /* NULL for an item of an array */
    size_t index;
};

static void append_place(struct buffer *out, const struct place *place) {
    if (place->parent)
        append_place(out, place->parent);
    if (place->key)
        buffer_printf(out, "%s%.*s", place->parent ? "." : "", QUOTED_MAX_BYTES, place->key);
    else
        buffer_printf(out, "[%zu]", place->index);
}

static void append_names(struct buffer *out, const struct idl_member *list) {
    for (; list; list = list->next)
        buffer_printf(out, "%s%s", list->name, list->next ? ", " : "");
}

static void append_expected(struct buffer *out, const struct idl_type *type) {
    static const char *const words[] = {
        [IDL_BOOL] = "true or false",
        [IDL_INT] = "a whole number",
        [IDL_FLOAT] = "a number",
        [IDL_STRING] = "a string",
        [IDL_OBJECT] = "an object",
        [IDL_ENUM] = "one of ",
        [IDL_STRUCT] = "an object",
        [IDL_ARRAY] = "an array, each item ",
        [IDL_MAP] = "an object, each value ",
        [IDL_NAMED] = "",
    };
    buffer_put_text(out, words[type->kind]);
    if (type->kind == IDL_ENUM)
        append_names(out, type->members);
    else if (type->inner)
        append_expected(out, type->inner);
}

static int fail(const struct check *check, const struct place *place, const char *complaint) {
    AUTO(buffer_free) struct buffer path = {};
    append_place(&path, place);
    while (place->parent)
        place = place->parent;
    return error_parameter(check->err, place->key, "%s: \"%s\" %s", check->owner,
                           buffer_text(&path), complaint);
}

static int fail_type(const struct check *check, const struct place *place,
                     const struct idl_type *type, json_object *value) {
    AUTO(buffer_free) struct buffer complaint = {};
    buffer_put_text(&complaint, value ? "must be " : "is missing: it must be ");
    append_expected(&complaint, type);
    if (value) {
        const char *got = json_format(value);
        buffer_printf(&complaint, "; got %.*s%s", QUOTED_MAX_BYTES, got,
                      strlen(got) > QUOTED_MAX_BYTES ? "..." : "");
    }
    return fail(check, place, buffer_text(&complaint));
}

static int fail_unknown(const struct check *check, const struct place *place,
                        const struct idl_type *type) {
    AUTO(buffer_free) struct buffer complaint = {};
    buffer_printf(&complaint, "is unknown; the %s are: %s", place->parent ? "fields" : "parameters",
                  type->members ? "" : "none");
    append_names(&complaint, type->members);
    return fail(check, place, buffer_text(&complaint));
}

/* The value of the enum that `text` spells, or NULL. */
static const char *match_enum(const struct idl_type *type, const char *text) {
    text += strspn(text, " \t\r\n");
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    for (const struct idl_member *member = type->members; member; member = member->next)
        if (strlen(member->name) == length && strncasecmp(member->name, text, length) == 0)
            return member->name;
    return NULL;
}

/* The checks of a value set `ret_normal` if it is to be replaced. */

static int check_text(const struct check *check, const struct place *place,
                      const struct idl_type *type, json_object *value, json_object **ret_normal) {
    if (!json_object_is_type(value, json_type_string))
        return fail_type(check, place, type, value);
    const char *text = json_object_get_string(value);
    if (check->is_call && strlen(text) != (size_t)json_object_get_string_len(value))
        return fail(check, place, "must not hold a NUL character");
    if (type->kind == IDL_STRING || idl_find(type->members, text))
        return 0;
    const char *meant = check->is_call ? match_enum(type, text) : NULL;
    if (!meant)
        return fail_type(check, place, type, value);
    *ret_normal = json_text(meant);
    return 0;
}

static int check_number(const struct check *check, const struct place *place,
                        const struct idl_type *type, json_object *value, json_object **ret_normal) {
    if (json_object_is_type(value, json_type_int)) {
        /* json-c turns whatever is below the range into INT64_MIN. */
        if (json_object_get_uint64(value) > INT64_MAX || json_object_get_int64(value) == INT64_MIN)
            return fail(check, place, "is out of range: it must fit a signed 64-bit integer");
        return 0;
    }
    if (!json_object_is_type(value, json_type_double))
        return fail_type(check, place, type, value);
    double number = json_object_get_double(value);
    if (!isfinite(number))
        return fail(check, place, "is out of range: it must be finite");
    if (type->kind == IDL_FLOAT)
        return 0;
    if (!check->is_call || number != trunc(number))
        return fail_type(check, place, type, value);
    if (fabs(number) >= EXACT_DOUBLE_MAX)
        return fail(check, place, "is too large to be exact with a point or an exponent");
    *ret_normal = json_object_new_int64((int64_t)number);
    return 0;
}

static int check_value(const struct check *check, const struct place *place,
                       const struct idl_type *type, json_object *value, json_object **ret_normal);

static int check_array(const struct check *check, const struct place *parent,
                       const struct idl_type *type, json_object *array) {
    for (size_t i = 0; i < json_length(array); i++) {
        json_object *normal = NULL;
        struct place place = {.parent = parent, .index = i};
        int r = check_value(check, &place, type->inner, json_at(array, i), &normal);
        if (r < 0)
            return r;
        if (normal)
            json_object_array_put_idx(array, i, normal);
    }
    return 0;
}

/* A struct or a map. */
static int check_object(const struct check *check, const struct place *parent,
                        const struct idl_type *type, json_object *object) {
    json_object_object_foreach(object, key, value) {
        struct place place = {.parent = parent, .key = key};
        const struct idl_member *field = idl_find(type->members, key);
        if (!field && type->kind != IDL_MAP)
            return fail_unknown(check, &place, type);
        json_object *normal = NULL;
        int r = check_value(check, &place, field ? field->type : type->inner, value, &normal);
        if (r < 0)
            return r;
        if (normal)
            json_set(object, key, normal);
    }
    for (const struct idl_member *field = type->members; field; field = field->next) {
        struct place place = {.parent = parent, .key = field->name};
        if (field->type && !field->type->optional && !json_get(object, field->name))
            return fail_type(check, &place, field->type, NULL);
    }
    return 0;
}

static int check_value(const struct check *check, const struct place *place,
                       const struct idl_type *type, json_object *value, json_object **ret_normal) {
    if (!value && type->optional)
        return 0;
    switch (type->kind) {
    case IDL_NAMED:
        return check_value(check, place, type->inner, value, ret_normal);
    case IDL_INT:
    case IDL_FLOAT:
        return check_number(check, place, type, value, ret_normal);
    case IDL_STRING:
    case IDL_ENUM:
        return check_text(check, place, type, value, ret_normal);
    case IDL_BOOL:
        if (json_object_is_type(value, json_type_boolean))
            return 0;
        break;
    case IDL_ARRAY:
        if (json_object_is_type(value, json_type_array))
            return check_array(check, place, type, value);
        break;
    case IDL_OBJECT:
    case IDL_STRUCT:
    case IDL_MAP:
        if (json_object_is_type(value, json_type_object))
            return type->kind == IDL_OBJECT ? 0 : check_object(check, place, type, value);
        break;
    }
    return fail_type(check, place, type, value);
}

static int check_parameters(const struct check *check, const struct idl_type *type,
                            json_object *parameters) {
    if (parameters && !json_object_is_type(parameters, json_type_object))
        return error_parameter(check->err, "parameters", "%s: the parameters must be an object",
                               check->owner);
    AUTO_JSON json_object *object = json_object_get(parameters) ?: json_object_new_object();
    return check_object(check, NULL, type, object);
}

static int fail_undefined(const struct check *check, const char *noun,
                          const struct idl_member *list) {
    AUTO(buffer_free) struct buffer names = {};
    append_names(&names, list);
    error_set(check->err, ERROR_INVALID, "there is no %s \"%.*s\"; the %ss are: %s", noun,
              QUOTED_MAX_BYTES, check->owner, noun, buffer_text(&names));
    return -ENOSYS;
}

int interface_check_call(const struct interface *interface, const char *method,
                         json_object *parameters, struct error *err) {
    struct check check = {.owner = method, .is_call = true, .err = err};
    const struct idl_member *found = idl_find(interface->methods, method);
    return found ? check_parameters(&check, found->type, parameters)
                 : fail_undefined(&check, "method", interface->methods);
}

int interface_check_reply(const struct interface *interface, const char *method,
                          json_object *parameters, struct error *err) {
    struct check check = {.owner = method, .err = err};
    const struct idl_member *found = idl_find(interface->methods, method);
    return found ? check_parameters(&check, found->reply, parameters)
                 : fail_undefined(&check, "method", interface->methods);
}

int interface_check_error(const struct interface *interface, const char *name,
                          json_object *parameters, struct error *err) {
    struct check check = {.owner = name, .err = err};
    const struct idl_member *found = idl_find(interface->errors, name);
    return found ? check_parameters(&check, found->type, parameters)
                 : fail_undefined(&check, "error", interface->errors);
}
