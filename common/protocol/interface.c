/* Reads a Varlink definition by recursive descent. The first mistake is kept and moves the parser
 * to the end of the text, so no rule has to check its parts. */
#include "protocol/interface_types.h"

#include <ctype.h>

#include "base/vec.h"

/* A type may be used ahead of its definition, so names are looked up last. */
struct reference {
    struct idl_type *type;
    const char *name, *place;
};

struct parser {
    struct interface *interface;
    const char *at;
    VEC(struct reference) references;
    int failure;
    struct error *err;
};

static void fail(struct parser *parser, const char *expected) {
    unsigned line = 1;
    for (const char *at = parser->interface->definition; at < parser->at; at++)
        line += *at == '\n';
    if (!parser->failure)
        parser->failure = error_set(parser->err, ERROR_FAILED,
                                    "line %u of the interface: expected %s", line, expected);
    parser->at += strlen(parser->at);
}

static void skip_space(struct parser *parser) {
    for (;;) {
        parser->at += strspn(parser->at, " \t\r\n");
        if (*parser->at != '#')
            return;
        parser->at += strcspn(parser->at, "\n");
    }
}

static bool is_name_character(char character) {
    return isalnum((unsigned char)character) || character == '_' || character == '.';
}

static bool take(struct parser *parser, const char *token) {
    skip_space(parser);
    const char *rest = after_prefix(parser->at, token);
    if (!rest || (is_name_character(*token) && is_name_character(*rest)))
        return false;
    parser->at = rest;
    return true;
}

static void require(struct parser *parser, const char *token) {
    if (!take(parser, token))
        fail(parser, token);
}

static const char *parse_name(struct parser *parser) {
    skip_space(parser);
    const char *start = parser->at;
    size_t length = 0;
    while (is_name_character(start[length]))
        length++;
    parser->at += length;
    if (length == 0)
        fail(parser, "a name");
    return arena_copy_text(&parser->interface->arena, start, length);
}

static void *allocate(struct parser *parser, size_t size_bytes) {
    return memset(arena_alloc(&parser->interface->arena, size_bytes), 0, size_bytes);
}

static struct idl_member *parse_member_name(struct parser *parser, struct idl_member **list) {
    struct idl_member *member = allocate(parser, sizeof(*member));
    member->name = parse_name(parser);
    for (; *list; list = &(*list)->next)
        if (streq((*list)->name, member->name))
            fail(parser, "a name that is not yet in use");
    *list = member;
    return member;
}

static struct idl_type *parse_type(struct parser *parser);

/* A struct, or an enum if its first member has no type. */
static struct idl_type *parse_members(struct parser *parser) {
    struct idl_type *type = allocate(parser, sizeof(*type));
    type->kind = IDL_STRUCT;
    require(parser, "(");
    if (take(parser, ")"))
        return type;
    do {
        struct idl_member *member = parse_member_name(parser, &type->members);
        skip_space(parser);
        if (member == type->members && *parser->at != ':')
            type->kind = IDL_ENUM;
        if (type->kind == IDL_STRUCT) {
            require(parser, ":");
            member->type = parse_type(parser);
        }
    } while (take(parser, ","));
    require(parser, ")");
    return type;
}

static struct idl_type *parse_required_type(struct parser *parser) {
    static const struct {
        const char *token;
        enum idl_kind kind;
    } kinds[] = {
        {"bool", IDL_BOOL},     {"int", IDL_INT},  {"float", IDL_FLOAT},  {"string", IDL_STRING},
        {"object", IDL_OBJECT}, {"[]", IDL_ARRAY}, {"[string]", IDL_MAP},
    };
    skip_space(parser);
    if (*parser->at == '(')
        return parse_members(parser);
    struct idl_type *type = allocate(parser, sizeof(*type));
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        if (!take(parser, kinds[i].token))
            continue;
        type->kind = kinds[i].kind;
        if (type->kind == IDL_ARRAY || type->kind == IDL_MAP)
            type->inner = parse_type(parser);
        return type;
    }
    type->kind = IDL_NAMED;
    const char *place = parser->at, *name = parse_name(parser);
    vec_push(&parser->references, (struct reference){.type = type, .name = name, .place = place});
    return type;
}

static struct idl_type *parse_type(struct parser *parser) {
    bool optional = take(parser, "?");
    struct idl_type *type = parse_required_type(parser);
    type->optional = optional;
    return type;
}

static struct idl_member *parse_definition(struct parser *parser, struct idl_member **list) {
    struct idl_member *member = parse_member_name(parser, list);
    member->type = parse_members(parser);
    return member;
}

static void parse_definitions(struct parser *parser) {
    struct interface *interface = parser->interface;
    for (skip_space(parser); *parser->at; skip_space(parser)) {
        if (take(parser, "type")) {
            parse_definition(parser, &interface->types);
        } else if (take(parser, "error")) {
            parse_definition(parser, &interface->errors);
        } else if (take(parser, "method")) {
            struct idl_member *method = parse_definition(parser, &interface->methods);
            require(parser, "->");
            method->reply = parse_members(parser);
        } else {
            fail(parser, "type, method or error");
        }
    }
}

static void resolve_references(struct parser *parser) {
    vec_foreach(reference, &parser->references) {
        const struct idl_member *found = idl_find(parser->interface->types, reference->name);
        parser->at = reference->place;
        if (found)
            reference->type->inner = found->type;
        else
            fail(parser, "a type that is defined");
    }
}

int interface_parse(const char *definition, struct interface **ret, struct error *err) {
    AUTO(interface_freep) struct interface *interface = xnew(struct interface, 1);
    interface->definition = definition;
    struct parser parser = {.interface = interface, .at = definition, .err = err};
    require(&parser, "interface");
    interface->name = parse_name(&parser);
    parse_definitions(&parser);
    resolve_references(&parser);
    vec_free(&parser.references);
    if (parser.failure)
        return parser.failure;
    *ret = TAKE_PTR(interface);
    return 0;
}

void interface_free(struct interface *interface) {
    if (interface)
        arena_free(&interface->arena);
    free(interface);
}

const char *interface_name(const struct interface *interface) {
    return interface->name;
}

const char *interface_definition(const struct interface *interface) {
    return interface->definition;
}
