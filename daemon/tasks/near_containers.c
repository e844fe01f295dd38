#include "tasks/near_containers.h"

#include "base/intern.h"
#include "base/suggest.h"
#include "base/text.h"

#define MAX_SELECTORS_ADVISED 4
#define MAX_LISTED_NAMES 5
#define FAR SIZE_MAX

struct candidate {
    const char *name;
    size_t distance;
};

struct search {
    const struct target *target;
    struct target alone; /* has only the selector in question */
    const char *typed;
    bool is_pod, has_match;
    struct strings names;
    VEC(struct candidate) candidates;
};

static bool is_owners(const struct target *target, const char *name) {
    uint64_t user;
    const char *at = strrchr(name, '@');
    return at && text_to_u64(at + 1, 10, UINT32_MAX, &user) >= 0 && user == target->owner.uid;
}

static void visit(void *context, const char *cgroup, const struct container_names *names) {
    struct search *search = context;
    struct cgroup_name name =
        search->is_pod ? names->pod : container_shown_name(cgroup, names->container.text);
    if (!name.text[0] || (search->target->restricted && !is_owners(search->target, name.text)))
        return;
    search->has_match |=
        target_matches(&search->alone, &(struct traits){0, 0, "", "", cgroup, names->container.text,
                                                        names->pod.text});
    if (strings_find(&search->names, name.text) != UINT32_MAX)
        return;
    struct candidate *candidate =
        vec_push(&search->candidates, {strings_keep(&search->names, name.text), FAR});
    name.text[strcspn(name.text, "@")] = '\0';
    struct suggestion suggestion = {basename(search->typed)};
    suggestion_offer(&suggestion, basename(name.text));
    if (suggestion.best || strcasestr(name.text, search->typed))
        candidate->distance = suggestion.best ? suggestion.distance : FAR - 1;
}

static int compare_candidates(const void *a, const void *b, void *context) {
    const struct candidate *left = a, *right = b;
    return COMPARE(left->distance, right->distance) ?: strcmp(left->name, right->name);
}

static void append_candidates(struct search *search, struct buffer *out) {
    vec_sort(&search->candidates, compare_candidates, NULL);
    const struct candidate *all = search->candidates.items;
    for (size_t i = 0; i < MIN(search->candidates.len, MAX_LISTED_NAMES); i++) {
        if (all[i].distance == FAR && all[0].distance != FAR)
            break;
        buffer_put_text(out, i                        ? ", "
                             : all[0].distance == FAR ? "; among those seen are "
                                                      : "; the nearest: ");
        buffer_put_text(out, all[i].name);
    }
}

char *near_containers_describe(struct container_cache *cache, const struct target *target) {
    struct buffer text = {};
    size_t advised = 0;
    vec_foreach(selector, &target->selectors) {
        const char *kind = selector_setting(selector);
        if ((!streq(kind, "container") && !streq(kind, "pod")) || advised == MAX_SELECTORS_ADVISED)
            continue;
        struct search search = {
            target, {.restricted = target->restricted}, selector->text, streq(kind, "pod")};
        vec_push(&search.alone.selectors, *selector);
        container_cache_each(cache, visit, &search);
        if (!search.has_match) {
            buffer_printf(&text, "%sno %s is called %s yet", advised++ ? ", and " : "", kind,
                          selector->text);
            append_candidates(&search, &text);
        }
        vec_free(&search.alone.selectors);
        vec_free(&search.candidates);
        strings_free(&search.names);
    }
    return text.len ? buffer_text(&text) : NULL;
}
