#include "elf/folded.h"

#include "elf/demangle.h"

#define MAX_NAMES_IN_TITLE 3

/* Debug information has no symbol versions, and no suffixes such as ".isra.0" or ".cold". */
static void cut_suffix(char *name) {
    name[strcspn(name, strpbrk(name, ":<") ? "@" : "@.")] = '\0';
}

/* For a static C++ function, GCC records only the name within its namespace or class. */
static const char *unqualified(const char *name) {
    const char *last = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (depth == 0 && after_prefix(at, "::"))
            last = at + 2;
    }
    return last;
}

static void add_key(struct folded_names *names, const char *key, int name) {
    uint32_t id = strings_intern(&names->keys, key);
    if (id == names->name_of_key.len)
        vec_push(&names->name_of_key, name);
    else if (names->name_of_key.items[id] != name)
        names->name_of_key.items[id] = -1;
}

void folded_names_add_shown(struct folded_names *names, const char *name) {
    AUTO_FREE char *key = xstrdup(name);
    cut_suffix(key);
    if (strings_find(&names->keys, key) != UINT32_MAX)
        return;
    int id = (int)strings_intern(&names->shown, name);
    add_key(names, key, id);
    add_key(names, unqualified(key), id);
}

void folded_names_add(struct folded_names *names, const char *symbols) {
    AUTO_FREE char *copy = xstrdup(symbols);
    AUTO(buffer_free) struct buffer name = {};
    char *rest = copy;
    for (size_t i = 0; rest && i < FOLDED_MAX_NAMES; i++) {
        name.len = 0;
        demangle_append(&name, strsep(&rest, FOLDED_SEPARATOR));
        folded_names_add_shown(names, buffer_text(&name));
    }
}

int folded_names_find(const struct folded_names *names, const char *symbol) {
    AUTO(buffer_free) struct buffer key = {};
    demangle_append(&key, symbol);
    cut_suffix(buffer_text(&key));
    uint32_t id = strings_find(&names->keys, (const char *)key.data);
    return id == UINT32_MAX ? -1 : names->name_of_key.items[id];
}

void folded_names_free(struct folded_names *names) {
    strings_free(&names->shown);
    strings_free(&names->keys);
    vec_free(&names->name_of_key);
}

static int compare_texts(const void *a, const void *b, void *context) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void folded_append_title(struct buffer *out, const char *symbols) {
    if (!folded_is_list(symbols))
        return demangle_append(out, symbols);
    AUTO(folded_names_free) struct folded_names names = {};
    folded_names_add(&names, symbols);
    AUTO(vec_free) VEC(const char *) sorted = {};
    vec_foreach(name, &names.shown.all)
        vec_push(&sorted, name->text);
    vec_sort(&sorted, compare_texts, NULL);
    for (size_t i = 0; i < MIN(sorted.len, MAX_NAMES_IN_TITLE); i++)
        buffer_printf(out, "%s%s", i ? " | " : "", sorted.items[i]);
    if (sorted.len > MAX_NAMES_IN_TITLE)
        buffer_printf(out, " | [%zu more]", sorted.len - MAX_NAMES_IN_TITLE);
    for (size_t i = 0; sorted.len > 1 && i < sorted.len; i++) {
        buffer_put_u8(out, 0);
        buffer_put_text(out, sorted.items[i]);
    }
}
