#include "runtime/v8/source_index.h"

#include "base/cleanup.h"

#define NO_CLASS UINT32_MAX
#define MAX_REGEXP_CHARACTERS 65536

struct token {
    uint32_t start, end;
    uint32_t symbol; /* its character, or one of these */
};

enum {
    TOKEN_WORD = 'w',
    TOKEN_LITERAL = '0',
};

struct bracket {
    uint32_t closer;        /* '`' for the brace that goes back to a template */
    uint32_t class_name;    /* of which this is the body */
    uint32_t pending_class; /* whose body is the next brace directly within this */
    bool is_condition;      /* so that a statement follows it */
};

struct scanner {
    struct v8_source_index *index;
    struct v8_characters source;
    uint32_t at;
    uint32_t no_regexp_before; /* so that no text is searched twice for the end of one */
    struct token last[3];      /* the latest first */
    bool follows_condition;
    struct bracket brackets[V8_MAX_BRACKETS];
    size_t depth;
};

static uint32_t peek(const struct scanner *scanner, uint32_t ahead) {
    return v8_character(scanner->source, scanner->at + ahead);
}

static bool is_line_end(uint32_t c) {
    return c == '\n' || c == '\r' || c == 0x2028 || c == 0x2029;
}

static bool is_space(uint32_t c) {
    return c <= ' ' || c == 0xa0 || c == 0xfeff || is_line_end(c);
}

static bool is_word_part(uint32_t c) {
    return (c | 0x20) - 'a' < 26 || c - '0' < 10 || c == '_' || c == '$' || c == '#' || c == '\\' ||
           (c >= 0x80 && !is_space(c));
}

/* A property may have a keyword's name. */
static bool last_is_keyword(const struct scanner *scanner, const char *const *words) {
    struct token token = scanner->last[0];
    if (token.symbol != TOKEN_WORD || scanner->last[1].symbol == '.')
        return false;
    for (; *words; words++) {
        uint32_t same = 0;
        while ((*words)[same] &&
               v8_character(scanner->source, token.start + same) == (uint8_t)(*words)[same])
            same++;
        if (!(*words)[same] && token.start + same == token.end)
            return true;
    }
    return false;
}

#define LAST_IS(scanner, ...) last_is_keyword(scanner, (const char *const[]){__VA_ARGS__, NULL})

static bool expects_operand(const struct scanner *scanner) {
    uint32_t symbol = scanner->last[0].symbol;
    if (symbol == TOKEN_WORD)
        return LAST_IS(scanner, "return", "typeof", "case", "in", "of", "void", "delete", "throw",
                       "else", "do", "yield", "await", "new", "instanceof", "default");
    if (symbol == '+' || symbol == '-')
        return scanner->last[1].symbol != symbol;
    return symbol == ')' ? scanner->follows_condition : symbol != TOKEN_LITERAL && symbol != ']';
}

static bool skip_regexp(struct scanner *scanner) {
    bool is_in_set = false;
    if (scanner->at < scanner->no_regexp_before)
        return false;
    uint32_t ahead = 0;
    for (uint32_t c; ahead < MAX_REGEXP_CHARACTERS && !is_line_end(c = peek(scanner, ahead)) &&
                     scanner->at + ahead < scanner->source.count;
         ahead += c == '\\' ? 2 : 1) {
        if (c == '/' && !is_in_set) {
            scanner->at += ahead + 1;
            return true;
        }
        is_in_set = c == '[' || (is_in_set && c != ']');
    }
    scanner->no_regexp_before = scanner->at + ahead;
    return false;
}

static bool skip_comment(struct scanner *scanner) {
    uint32_t first = peek(scanner, 0), second = peek(scanner, 1), count = scanner->source.count;
    if ((first == '/' && second == '/') || (scanner->at == 0 && first == '#' && second == '!')) {
        while (scanner->at < count && !is_line_end(peek(scanner, 0)))
            scanner->at++;
        return true;
    }
    if (first != '/' || second != '*')
        return false;
    scanner->at += 2;
    while (scanner->at < count && (peek(scanner, 0) != '*' || peek(scanner, 1) != '/'))
        scanner->at++;
    scanner->at += 2;
    return true;
}

/* Returns true if it stopped at an expression within a template. */
static bool skip_quoted(struct scanner *scanner, uint32_t quote) {
    while (scanner->at < scanner->source.count) {
        uint32_t c = peek(scanner, 0);
        bool is_expression = quote == '`' && c == '$' && peek(scanner, 1) == '{';
        scanner->at += c == '\\' || is_expression ? 2 : 1;
        if (c == quote || is_expression)
            return is_expression;
    }
    return false;
}

static uint32_t add_name(struct scanner *scanner, struct token word) {
    struct v8_characters source = scanner->source;
    char name[V8_CLASS_NAME_BYTES] = "";
    v8_append_utf8((struct v8_characters){source.data + ((size_t)word.start << source.is_wide),
                                          word.end - word.start, source.is_wide},
                   name, sizeof(name));
    uint32_t offset = (uint32_t)scanner->index->names.len;
    buffer_put_string(&scanner->index->names, name);
    return offset;
}

/* `token` follows the keyword. A class without a name has that of what it is assigned to. */
static void begin_class(struct scanner *scanner, struct token token) {
    struct token keyword = TAKE(scanner->last[0], token);
    bool has_name = token.symbol == TOKEN_WORD && !LAST_IS(scanner, "extends");
    scanner->last[0] = keyword;
    bool is_assigned = scanner->last[1].symbol == '=' && scanner->last[2].symbol == TOKEN_WORD;
    scanner->brackets[scanner->depth].pending_class = has_name ? add_name(scanner, token)
                                                      : is_assigned
                                                          ? add_name(scanner, scanner->last[2])
                                                          : NO_CLASS;
}

static bool open_bracket(struct scanner *scanner, uint32_t closer) {
    struct bracket *outer = &scanner->brackets[scanner->depth];
    if (scanner->depth + 1 == V8_MAX_BRACKETS)
        return false;
    if (closer == ')' && outer->class_name != NO_CLASS)
        vec_push(&scanner->index->methods, {scanner->at - 1, outer->class_name});
    scanner->brackets[++scanner->depth] =
        (struct bracket){closer, closer == '}' ? TAKE(outer->pending_class, NO_CLASS) : NO_CLASS,
                         NO_CLASS, closer == ')' && LAST_IS(scanner, "if", "while", "for", "with")};
    return true;
}

static struct token take_token(struct scanner *scanner) {
    struct token token = {scanner->at, 0, peek(scanner, 0)};
    uint32_t c = token.symbol;
    scanner->at++;
    if (c == '}' && scanner->brackets[scanner->depth].closer == '`') {
        scanner->depth--;
        c = '`';
    }
    if (is_word_part(c)) {
        while (is_word_part(peek(scanner, 0)))
            scanner->at++;
        token.symbol = TOKEN_WORD;
    } else if (c == '"' || c == '\'' || c == '`') {
        token.symbol = skip_quoted(scanner, c) ? '`' : TOKEN_LITERAL;
    } else if (c == '/' && expects_operand(scanner) && skip_regexp(scanner)) {
        token.symbol = TOKEN_LITERAL;
    }
    token.end = scanner->at;
    return token;
}

static bool follow_brackets(struct scanner *scanner, uint32_t symbol) {
    const struct bracket *inner = &scanner->brackets[scanner->depth];
    switch (symbol) {
    case '(':
        return open_bracket(scanner, ')');
    case '[':
        return open_bracket(scanner, ']');
    case '{':
        return open_bracket(scanner, '}');
    case '`':
        return open_bracket(scanner, '`');
    case ')':
    case ']':
    case '}':
        scanner->follows_condition = inner->is_condition;
        return inner->closer == symbol && scanner->depth--;
    default:
        return true;
    }
}

static bool find_methods(struct v8_source_index *index, struct v8_characters source) {
    struct scanner scanner = {index, source, .brackets = {{0, NO_CLASS, NO_CLASS}}};
    while (scanner.at < source.count) {
        if (is_space(peek(&scanner, 0))) {
            scanner.at++;
            continue;
        }
        if (skip_comment(&scanner))
            continue;
        struct token token = take_token(&scanner);
        if ((token.symbol == TOKEN_WORD || token.symbol == '{') && LAST_IS(&scanner, "class"))
            begin_class(&scanner, token);
        if (!follow_brackets(&scanner, token.symbol))
            return false;
        scanner.last[2] = scanner.last[1];
        scanner.last[1] = scanner.last[0];
        scanner.last[0] = token;
    }
    return scanner.depth == 0;
}

void v8_source_index_build(struct v8_source_index *index, struct v8_characters source) {
    for (uint32_t i = 0; i < source.count && index->line_ends.len < V8_MAX_LINES; i++) {
        uint32_t c = v8_character(source, i);
        if (is_line_end(c) && (c != '\r' || v8_character(source, i + 1) != '\n'))
            vec_push(&index->line_ends, i);
    }
    if (!find_methods(index, source))
        index->methods.len = index->names.len = 0;
}

void v8_source_index_free(struct v8_source_index *index) {
    vec_free(&index->line_ends);
    vec_free(&index->methods);
    buffer_free(&index->names);
}
