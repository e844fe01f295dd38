/* A parsed interface: what interface.c makes and interface_check.c reads. */
#pragma once

#include "base/arena.h"
#include "protocol/interface.h"

enum idl_kind {
    IDL_BOOL,
    IDL_INT,
    IDL_FLOAT,
    IDL_STRING,
    IDL_OBJECT, /* any JSON object */
    IDL_ENUM,
    IDL_STRUCT,
    IDL_ARRAY,
    IDL_MAP,
    IDL_NAMED,
};

/* A field of a struct, a value of an enum, or a definition; in a list in the order of the text. */
struct idl_member {
    const char *name;
    struct idl_type *type;  /* a method's parameters; NULL for an enum's value */
    struct idl_type *reply; /* of a method */
    struct idl_member *next;
};

struct idl_type {
    enum idl_kind kind;
    bool optional;
    struct idl_member *members; /* of an enum or a struct */
    struct idl_type *inner;     /* the item of an array or a map; what a name stands for */
};

struct interface {
    const char *name, *definition;
    struct idl_member *types, *methods, *errors;
    struct arena arena;
};

static inline const struct idl_member *idl_find(const struct idl_member *list, const char *name) {
    while (list && !streq(list->name, name))
        list = list->next;
    return list;
}
