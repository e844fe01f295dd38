#include "export/flame/html.h"

#include "export/flame/graph.h"

#define BEFORE_DATA "<script id=\"data\" type=\"text/plain\">"

char *flame_page_policy(void) {
    const char *start = strstr(embedded_page_html, "default-src");
    return xasprintf("%.*s", (int)strcspn(start, "\""), start);
}

int flame_write_html(const struct flame_graph *graph, struct output *output, struct error *err) {
    const char *rest = strstr(embedded_page_html, BEFORE_DATA) + strlen(BEFORE_DATA);
    buffer_put(&output->pending, embedded_page_html, (size_t)(rest - embedded_page_html));
    int r = flame_write_stacks(graph, output, err);
    buffer_put_text(&output->pending, rest);
    return r;
}
