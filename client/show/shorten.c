#include "show/shorten.h"

#include "show/screen.h"

#define ELLIPSIS "..."
#define ELLIPSIS_COLUMNS (sizeof(ELLIPSIS) - 1)

static bool fits(struct buffer *name, size_t columns) {
    return screen_width(buffer_text(name)) <= columns;
}

static void replace(struct buffer *name, struct buffer *shorter) {
    buffer_free(name);
    *name = TAKE(*shorter, (struct buffer){});
}

void shorten_end(struct buffer *name, size_t columns) {
    if (fits(name, columns))
        return;
    size_t dots = MIN(columns, ELLIPSIS_COLUMNS);
    name->len = screen_fitting_bytes(buffer_text(name), columns - dots);
    buffer_put(name, ELLIPSIS, dots);
}

/* The length of what starts at `at` and only looks like brackets; 0 if nothing does. */
static size_t false_bracket_length(const char *at) {
    static const char *const tokens[] = {
        "operator<=>", "operator<<", "operator>>", "operator<",
        "operator>",   "operator()", "->",         "(anonymous namespace)",
    };
    for (size_t i = 0; i < ARRAY_LEN(tokens); i++)
        if (*at == tokens[i][0] && after_prefix(at, tokens[i]))
            return strlen(tokens[i]);
    return 0;
}

/* Empties the brackets that are nested more than `kept` deep. */
static void collapse(struct buffer *name, const char brackets[2], size_t kept) {
    AUTO(buffer_free) struct buffer out = {};
    const char *text = buffer_text(name), *hidden = text;
    size_t depth = 0;
    for (const char *at = text; *at;) {
        size_t length = false_bracket_length(at);
        bool was_shown = depth <= kept;
        if (!length) {
            length = 1;
            /* These are no arguments: Rust's <Type as Trait>::f, and Go's pkg.(*Type).f. */
            bool names_a_type = at == text || at[-1] == '.';
            depth += *at == brackets[0] && (depth || !names_a_type);
            depth -= *at == brackets[1] && depth;
        }
        if (was_shown) {
            buffer_put(&out, at, length);
            hidden = at + length;
        } else if (depth <= kept) {
            size_t hidden_bytes = (size_t)(at - hidden);
            buffer_put(&out, hidden_bytes > ELLIPSIS_COLUMNS ? ELLIPSIS : hidden,
                       MIN(hidden_bytes, ELLIPSIS_COLUMNS));
            buffer_put(&out, at, length);
        }
        at += length;
    }
    if (depth == 0)
        replace(name, &out);
}

/* The length of what ends a scope at `at`, or 0. A language's dots are told from those of a file's
 * name and from what compilers add to the name of a function's copy. */
static size_t separator_length(const char *at, bool is_plain) {
    static const char *const suffixes[] = {"abi0",      "cold",  "constprop.",
                                           "isra.",     "llvm.", "localalias",
                                           "lto_priv.", "part.", "__uniq."};
    if (after_prefix(at, "::"))
        return 2;
    if (!is_plain || !strchr(".#\\", *at) || !at[1] || strchr(".)0123456789", at[1]))
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(suffixes); i++)
        if (after_prefix(at + 1, suffixes[i]))
            return 0;
    return 1;
}

/* Keeps as many of the innermost scopes as fit, and at least the function's own name. */
static void drop_scopes(struct buffer *name, size_t columns) {
    const char *text = buffer_text(name), *tail = NULL;
    ptrdiff_t depth = 0;
    bool is_plain = !strpbrk(text, " /+");
    for (const char *at = text; *at; at += MAX(false_bracket_length(at), 1)) {
        depth += (*at == '<') - (*at == '>');
        size_t length = depth ? 0 : separator_length(at, is_plain);
        if (!length)
            continue;
        tail = at + length;
        if (columns > ELLIPSIS_COLUMNS &&
            !tail[screen_fitting_bytes(tail, columns - ELLIPSIS_COLUMNS)])
            break;
    }
    if (!tail || (size_t)(tail - text) <= ELLIPSIS_COLUMNS)
        return;
    AUTO(buffer_free) struct buffer out = {};
    buffer_printf(&out, ELLIPSIS "%s", tail);
    replace(name, &out);
}

void shorten_symbol(struct buffer *name, size_t columns) {
    static const struct {
        const char *brackets;
        size_t kept;
    } steps[] = {{"<>", 2}, {"<>", 1}, {"<>", 0}, {"()", 0}};
    for (size_t i = 0; i < ARRAY_LEN(steps) && !fits(name, columns); i++)
        collapse(name, steps[i].brackets, steps[i].kept);
    if (!fits(name, columns))
        drop_scopes(name, columns);
    shorten_end(name, columns);
}
