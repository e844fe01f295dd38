#include "protocol/replies/replies.h"

#define MAX_LISTED_MATCHES 20

static int compare_texts(const void *a, const void *b, void *context) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void reply_add_services(json_object *reply, const struct services *services) {
    if (!services)
        return;
    json_object *list = json_set_array(reply, "services");
    vec_foreach(service, &services->all) {
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "name", service->name);
        if (service->kind != SERVICE_KINDS)
            json_set_text(entry, "kind", service_kind_name(service->kind));
        AUTO(vec_free) VEC(const char *) sorted = {};
        vec_foreach(match, &service->matches.all)
            vec_push(&sorted, match->text);
        vec_sort(&sorted, compare_texts, NULL);
        json_object *matches = json_set_array(entry, "matches");
        for (size_t i = 0; i < MIN(sorted.len, MAX_LISTED_MATCHES); i++)
            json_set_text(matches, NULL, sorted.items[i]);
        json_set_uint(entry, "match_count", sorted.len);
    }
}
