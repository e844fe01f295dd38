#include "top/state.h"

#include "base/clock.h"

const char *const order_names[] = {"self", "children", "name", NULL};

void top_close_view(struct top *top) {
    struct view *view = top_view(top);
    free(view->dso);
    free(view->sym);
    free(view->comm);
    buffer_free(&view->filter);
    top->views.len--;
}

void top_free(struct top *top) {
    while (top->views.len)
        top_close_view(top);
    vec_free(&top->views);
    vec_free(&top->entries);
    json_object_put(top->reply);
}

json_object *top_question(const struct top *top) {
    static const char *const own[] = {"since_usec", "until_usec", "last_ns"};
    const struct view *view = top_view(top);
    json_object *question = NULL;
    json_object_deep_copy(top->parameters, &question, NULL);
    for (size_t i = 0; i < ARRAY_LEN(own); i++)
        json_object_object_del(question, own[i]);
    if (top->length_usec)
        json_set_int(question, "last_ns", top->length_usec * NS_PER_USEC);
    if (top->end_usec)
        json_set_int(question, "until_usec", top->end_usec);
    if (view->comm)
        json_set_int(json_set_array(question, "tids"), NULL, view->tid);

    json_object *sort = json_set_array(question, "sort");
    static const char *const of_threads[] = {"pid", "tid", "comm", NULL};
    static const char *const of_functions[] = {"dso", "sym", NULL};
    for (const char *const *key = view->kind == VIEW_THREADS ? of_threads : of_functions; *key;
         key++)
        json_set_text(sort, NULL, *key);
    /* For threads too, so that --dso and --sym pass the same samples in every view. */
    bool filters_frames = json_get(question, "dsos") || json_get(question, "syms");
    json_set_bool(question, "children", view->kind != VIEW_THREADS || filters_frames);
    if (view->kind == VIEW_CALLS) {
        json_object *function = json_set_object(question, "calls_of");
        json_set_text(function, "dso", view->dso);
        json_set_text(function, "sym", view->sym);
        json_set_int(question, "limit", 1);
    }
    return question;
}

const json_object *top_event(const struct top *top) {
    const json_object *events = json_get(top->reply, "events");
    for (size_t i = 0; i < json_length(events); i++)
        if (json_get_int(json_at(events, i), "samples", 0))
            return json_at(events, i);
    return json_length(events) ? json_at(events, 0) : NULL;
}

static struct entry make_entry(const json_object *row, int role) {
    int64_t self = json_get_int(row, "self", 0);
    return (struct entry){
        .role = role,
        .name = json_get_text(row, "sym", json_get_text(row, "comm", "")),
        .dso = json_get_text(row, "dso", ""),
        .pid = json_get_int(row, "pid", 0),
        .tid = json_get_int(row, "tid", 0),
        .self = self,
        .children = json_get_int(row, "children", self),
        .row = row,
    };
}

static bool passes(const struct entry *entry, struct view *view) {
    const char *wanted = buffer_text(&view->filter);
    if (strcasestr(entry->name, wanted) || strcasestr(basename(entry->dso), wanted))
        return true;
    AUTO_FREE char *ids = xasprintf("%" PRId64 " %" PRId64, entry->pid, entry->tid);
    return view->kind == VIEW_THREADS && strstr(ids, wanted);
}

static void add_rows(struct top *top, const json_object *rows, int role) {
    for (size_t i = 0; i < json_length(rows); i++) {
        struct entry entry = make_entry(json_at(rows, i), role);
        if (passes(&entry, top_view(top)))
            vec_push(&top->entries, entry);
    }
}

static int compare_entries(const void *a, const void *b, void *context) {
    const struct entry *left = a, *right = b;
    const struct top *top = context;
    int by_size = top->order == ORDER_SELF ? COMPARE(right->self, left->self) : 0;
    by_size = by_size ?: COMPARE(right->children, left->children);
    return COMPARE(left->role, right->role)
               ?: (top->order == ORDER_NAME ? 0 : by_size)
                      ?: strcmp(left->name, right->name)
                             ?: strcmp(left->dso, right->dso) ?: COMPARE(left->tid, right->tid);
}

void top_arrange(struct top *top) {
    struct view *view = top_view(top);
    const json_object *event = top_event(top), *calls = json_get(event, "calls");
    top->entries.len = 0;
    if (view->kind != VIEW_CALLS) {
        add_rows(top, json_get(event, "rows"), ROLE_ITSELF);
    } else if (calls) {
        add_rows(top, json_get(calls, "callers"), ROLE_CALLER);
        vec_push(&top->entries, make_entry(json_get(calls, "function"), ROLE_ITSELF));
        add_rows(top, json_get(calls, "callees"), ROLE_CALLEE);
    }
    vec_sort(&top->entries, compare_entries, top);
    if (top->reply)
        view->selected = MIN(view->selected, MAX(top->entries.len, 1) - 1);
}

void top_take_reply(struct top *top, json_object *reply) {
    json_object_put(TAKE(top->reply, reply));
    top_arrange(top);
}
