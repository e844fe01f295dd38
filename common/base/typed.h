/* Text that was typed, or pasted from a web page, a chat or a word processor. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* The length in bytes of the space or invisible character that `text` starts with, or 0. */
size_t typed_blank_length(const char *text);

/* A copy, to be freed, with an ASCII space, comma or hyphen for each character that looks like one,
 * and without invisible characters. */
char *typed_plain(const char *text);

/* If `text` starts with a quote, straight or curly: what follows the quote that closes it. NULL if
 * it does not, or if none does. */
const char *typed_after_quotes(const char *text);

/* These two change `text`, and return a part of it. The second also takes off one pair of quotes
 * that stands around the whole. */
char *typed_trim(char *text);
char *typed_unquote(char *text);

/* What separates a list's items. A comma between brackets, as in `map<int, int>`, never does. */
enum list_style {
    LIST_OF_NAMES = 1, /* commas */
    LIST_OF_EVENTS,    /* commas, but for those between slashes */
    LIST_OF_WORDS,     /* commas and spaces */
};

struct typed_list {
    VEC(char *) all;
};

void typed_list_free(struct typed_list *list);

/* Appends the items that are not empty, made plain. Each may be in quotes, and so may the whole. A
 * quote without its partner is refused. */
int typed_list_parse(const char *text, enum list_style style, struct typed_list *list,
                     struct error *err);
