#include "query/views/diff_matching.h"

#include "query/engine/namesakes.h"

static void cut_at(char *text, const char *start) {
    char *found = strstr(text, start);
    if (found && found > text)
        *found = '\0';
}

static uint32_t rename_file(struct profile *profile, uint32_t id, bool is_source) {
    const char *path = profile_text(profile, id);
    if (is_source ? path[0] == '[' : path[0] != '/' || path[1] == '/')
        return id;
    AUTO_FREE char *name = xstrdup(basename(path));
    cut_at(name, " (deleted)");
    char *library = strstr(name, ".so.");
    if (library && library[4 + strspn(library + 4, "0123456789.")] == '\0')
        library[3] = '\0';
    return strings_intern(&profile->strings, name);
}

/* Whether all of `text` is such as ".isra.0" or ".part.0.cold". Go's names have dots too. */
static bool is_copy_suffix(const char *text) {
    static const char *const words[] = {"cold", "constprop", "isra",       "llvm",
                                        "part", "lto_priv",  "localalias", "__uniq"};
    while (*text == '.') {
        const char *rest = NULL;
        for (size_t i = 0; i < ARRAY_LEN(words) && !rest; i++)
            rest = after_prefix(text + 1, words[i]);
        if (!rest)
            return false;
        size_t digits = *rest == '.' ? strspn(rest + 1, "0123456789") : 0;
        text = digits ? rest + 1 + digits : rest;
    }
    return *text == '\0';
}

static uint32_t rename_function(struct profile *profile, uint32_t id) {
    AUTO_FREE char *name = xstrdup(profile_text(profile, id));
    cut_at(name, " [clone .");
    char *dot = strchr(name, '.');
    while (dot && (dot == name || !is_copy_suffix(dot)))
        dot = strchr(dot + 1, '.');
    if (dot)
        *dot = '\0';
    return strings_intern(&profile->strings, name);
}

/* Java names the class of a lambda after its number and its address in that run, as in
 * "Cart$$Lambda$14/0x0000000800c03000.run". */
static uint32_t rename_language_function(struct profile *profile, uint32_t id) {
    const char *name = profile_text(profile, id), *lambda = strstr(name, "$$Lambda");
    const char *method = lambda ? strrchr(lambda, '.') : NULL;
    if (!method)
        return id;
    AUTO_FREE char *plain = xasprintf("%.*s$$Lambda%s", (int)(lambda - name), name, method);
    return strings_intern(&profile->strings, plain);
}

static bool is_address(const struct profile *profile, const struct code_location *location) {
    return location->flags & LOCATION_UNNAMED &&
           strstr(profile_text(profile, location->sym), "+0x");
}

struct addresses {
    struct strings text;
    TABLE(struct {
        uint32_t key;   /* its name */
        unsigned sides; /* a bit for each that has it */
    }) all;
    TABLE(struct file_addresses {
        uint32_t key;
        size_t of_side[2];
        size_t shared;
    }) files;
};

static struct file_addresses *file_of(struct addresses *addresses, const struct profile *profile,
                                      const struct code_location *location) {
    uint32_t file = strings_intern(&addresses->text, profile_text(profile, location->dso));
    return table_put(&addresses->files, &file, NULL);
}

static void count_addresses(struct addresses *addresses, const struct profile *profile,
                            unsigned side) {
    vec_foreach(location, &profile->locations) {
        if (!is_address(profile, &location->key))
            continue;
        uint32_t name = strings_intern(&addresses->text, profile_text(profile, location->key.sym));
        unsigned *sides = &table_put(&addresses->all, &name, NULL)->sides;
        if (*sides & 1U << side)
            continue;
        struct file_addresses *file = file_of(addresses, profile, &location->key);
        file->of_side[side]++;
        file->shared += *sides != 0;
        *sides |= 1U << side;
    }
}

/* In one build, most of the addresses of the side that has fewer are also on the other. */
static void merge_moved(struct addresses *addresses, struct profile *profile) {
    vec_foreach(location, &profile->locations) {
        if (!is_address(profile, &location->key))
            continue;
        const struct file_addresses *file = file_of(addresses, profile, &location->key);
        if (2 * file->shared >= MIN(file->of_side[0], file->of_side[1]))
            continue;
        AUTO_FREE char *name =
            xasprintf("[unnamed in %s]", profile_text(profile, location->key.dso));
        location->key.sym = strings_intern(&profile->strings, name);
    }
}

void matching_rename(struct profile *const profiles[2]) {
    struct addresses addresses = {};
    for (unsigned side = 0; side < 2; side++) {
        struct profile *profile = profiles[side];
        vec_foreach(location, &profile->locations) {
            if (location->key.flags & LOCATION_NOTE)
                continue;
            bool is_language = location->key.flags & LOCATION_LANGUAGE;
            location->key.dso = rename_file(profile, location->key.dso, is_language);
            location->key.sym = (is_language ? rename_language_function
                                             : rename_function)(profile, location->key.sym);
            if (location->key.srcline)
                location->key.srcline =
                    rename_file(profile, location->key.srcline - 1, is_language) + 1;
        }
        count_addresses(&addresses, profile, side);
    }
    for (unsigned side = 0; side < 2; side++)
        merge_moved(&addresses, profiles[side]);
    namesakes_rename(profiles, 2);
    strings_free(&addresses.text);
    table_free(&addresses.all);
    table_free(&addresses.files);
}
