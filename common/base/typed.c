#include "base/typed.h"

#include "base/buffer.h"

/* Spans of characters whose UTF-8 has one length, and what stands for them. */
// NOLINTBEGIN(misc-misleading-bidirectional): they are written as escapes, which mislead nobody
static const struct lookalike {
    const char *first, *last;
    const char *plain;
} lookalikes[] = {
    {"\t", "\r", " "},         {" ", " ", " "},           {"\xc2\x85", "\xc2\x85", " "},
    {"\u00a0", "\u00a0", " "}, {"\u1680", "\u1680", " "}, {"\u2000", "\u200a", " "},
    {"\u2028", "\u2029", " "}, {"\u202f", "\u202f", " "}, {"\u205f", "\u205f", " "},
    {"\u2800", "\u2800", " "}, {"\u3000", "\u3000", " "}, {"\u3164", "\u3164", " "},

    {"\u00ad", "\u00ad", ""},  {"\u034f", "\u034f", ""},  {"\u061c", "\u061c", ""},
    {"\u180e", "\u180e", ""},  {"\u200b", "\u200f", ""},  {"\u202a", "\u202e", ""},
    {"\u2060", "\u206f", ""},  {"\ufe00", "\ufe0f", ""},  {"\ufeff", "\ufeff", ""},

    {"\u2010", "\u2013", "-"}, {"\u2212", "\u2212", "-"}, {"\u3001", "\u3001", ","},
    {"\uff0c", "\uff0c", ","},
};
// NOLINTEND(misc-misleading-bidirectional)

/* Which of a kind opens and which closes depends on the language, so any closes any. */
static const struct quote {
    const char *text;
    bool is_double;
} quotes[] = {
    {"\"", true},     {"\u201c", true}, {"\u201d", true},  {"\u201e", true},  {"\u00ab", true},
    {"\u00bb", true}, {"'", false},     {"\u2018", false}, {"\u2019", false}, {"\u201a", false},
};

static const struct lookalike *lookalike_at(const char *text) {
    for (const struct lookalike *row = lookalikes; row < lookalikes + ARRAY_LEN(lookalikes);
         row++) {
        size_t length = strlen(row->first);
        if (strncmp(text, row->first, length) >= 0 && strncmp(text, row->last, length) <= 0 &&
            strnlen(text, length) == length)
            return row;
    }
    return NULL;
}

size_t typed_blank_length(const char *text) {
    const struct lookalike *row = lookalike_at(text);
    return row && (row->plain[0] == ' ' || !row->plain[0]) ? strlen(row->first) : 0;
}

/* Emoji and some scripts are spelt with joiners and variation selectors, which ASCII never is. */
static bool is_spelling(const char *at, const struct buffer *before) {
    bool is_joiner = after_prefix(at, "\u200c") || after_prefix(at, "\u200d");
    return before->len && before->data[before->len - 1] >= 0x80 &&
           (is_joiner ? (unsigned char)at[strlen("\u200d")] >= 0x80
                      : after_prefix(at, "\ufe0f") != NULL);
}

char *typed_plain(const char *text) {
    struct buffer plain = {};
    while (*text) {
        const struct lookalike *row = is_spelling(text, &plain) ? NULL : lookalike_at(text);
        if (row)
            buffer_put_text(&plain, row->plain);
        else
            buffer_put(&plain, text, 1);
        text += row ? strlen(row->first) : 1;
    }
    return buffer_text(&plain);
}

static const struct quote *quote_at(const char *text) {
    for (size_t i = 0; i < ARRAY_LEN(quotes); i++)
        if (after_prefix(text, quotes[i].text))
            return &quotes[i];
    return NULL;
}

/* The quote that closes the one at the start of `text`, or NULL. */
static const char *closing_quote(const char *text) {
    const struct quote *opening = quote_at(text);
    for (const char *at = text + 1; opening && *at; at++) {
        const struct quote *quote = quote_at(at);
        if (quote && quote->is_double == opening->is_double)
            return at;
    }
    return NULL;
}

const char *typed_after_quotes(const char *text) {
    const char *closing = closing_quote(text);
    return closing ? closing + strlen(quote_at(closing)->text) : NULL;
}

char *typed_trim(char *text) {
    text += strspn(text, " ");
    for (char *end = strchr(text, '\0'); end > text && end[-1] == ' ';)
        *--end = '\0';
    return text;
}

char *typed_unquote(char *text) {
    text = typed_trim(text);
    const char *rest = typed_after_quotes(text);
    if (!rest || *rest)
        return text;
    text[closing_quote(text) - text] = '\0';
    return typed_trim(text + strlen(quote_at(text)->text));
}

void typed_list_free(struct typed_list *list) {
    vec_foreach(item, &list->all)
        free(*item);
    vec_free(&list->all);
}

static size_t item_length(const char *text, enum list_style style) {
    const char *separators = style == LIST_OF_WORDS ? ", " : ",";
    const char *after_quotes = typed_after_quotes(text);
    if (after_quotes)
        return (size_t)(after_quotes - text) + strcspn(after_quotes, separators);
    size_t length = 0, depth = 0;
    bool in_terms = false;
    for (; text[length] && (depth || in_terms || !strchr(separators, text[length])); length++) {
        in_terms ^= style == LIST_OF_EVENTS && text[length] == '/';
        depth += strchr("<([{", text[length]) != NULL;
        depth -= depth && strchr(">)]}", text[length]);
    }
    return depth ? strcspn(text, separators) : length;
}

/* Straight quotes do occur within names, as in foldl' and operator""_km. */
static bool has_stray_quote(const char *item) {
    for (const char *at = item; *at; at++)
        if (quote_at(at) && (at == item || (*at == '"' && !at[1]) || !strchr("\"'", *at)))
            return true;
    return false;
}

int typed_list_parse(const char *text, enum list_style style, struct typed_list *list,
                     struct error *err) {
    AUTO_FREE char *plain = typed_plain(text);
    for (const char *at = typed_unquote(plain); *(at += strspn(at, ", "));) {
        size_t length = item_length(at, style);
        AUTO_FREE char *copy = xasprintf("%.*s", (int)length, at);
        const char *item = typed_unquote(copy);
        if (has_stray_quote(item))
            return error_set(err, ERROR_INVALID,
                             "%.80s has a stray quote; put a pair around each item and commas "
                             "between items, or write * for a quote that is part of a name",
                             item);
        if (*item)
            vec_push(&list->all, xstrdup(item));
        at += length;
    }
    return 0;
}
