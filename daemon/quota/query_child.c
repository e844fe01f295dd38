/* The child's side of query_process.h. Its standard input is the socket to the daemon. */
#include "images/child.h"
#include "images/debug_query.h"
#include "protocol/answer.h"
#include "protocol/answer_diff.h"
#include "query/sources/stored.h"
#include "quota/query_channel.h"
#include "quota/query_process.h"

static int send_and_wait(enum query_message kind, const void *data, size_t size_bytes) {
    char byte;
    int r = query_channel_send(STDIN_FILENO, kind, data, size_bytes);
    return r < 0 || read(STDIN_FILENO, &byte, 1) != 1 ? -ECANCELED : 0;
}

static void on_progress(void *context, uint64_t done, uint64_t total) {
    uint64_t progress[] = {done, total};
    query_channel_send(STDIN_FILENO, QUERY_PROGRESS, progress, sizeof(progress));
}

static int on_write(void *context, const void *data, size_t size_bytes, bool is_text) {
    return send_and_wait(is_text ? QUERY_TEXT : QUERY_DATA, data, size_bytes);
}

static json_object *receive_request(void) {
    struct query_header header;
    if (recv(STDIN_FILENO, &header, sizeof(header), MSG_WAITALL) != sizeof(header) ||
        header.kind != QUERY_REQUEST)
        return NULL;
    AUTO_FREE char *text = xcalloc(header.size_bytes + 1, 1);
    ssize_t got = recv(STDIN_FILENO, text, header.size_bytes, MSG_WAITALL);
    return got == (ssize_t)header.size_bytes ? json_tokener_parse(text) : NULL;
}

static int open_source(const json_object *request, const char *key,
                       struct debug_queries *debug_queries, struct source **ret,
                       struct error *err) {
    const json_object *described = json_get(request, key);
    struct stored_options options = {
        .session = json_get_text(described, "session", NULL),
        .warning = json_get_text(described, "warning", NULL),
        .until_usec = json_get_int(described, "until_usec", 0),
        .known_end_usec = json_get_int(described, "known_end_usec", 0),
        .lost_since_usec = json_get_int(described, "lost_since_usec", 0),
        .tail_cause = json_get_text(described, "tail_cause", NULL),
    };
    struct tree *tree = tree_from_directory((int)json_get_int(described, "fd", -1));
    int r = stored_open(tree, &options, ret, err);
    if (r < 0)
        return r;
    struct source *source = *ret;
    source->service = json_get_text(described, "service", NULL);
    source->scratch_dir = json_get_text(described, "scratch_dir", NULL);
    bool is_ordinary = json_get_bool(request, "is_ordinary", true);
    source->scratch_max_bytes = is_ordinary ? (uint64_t)json_get_int(request, "user_bytes", 0) : 0;
    source->resolver = debug_queries_resolver(debug_queries);
    source->resolver.is_restricted = is_ordinary;
    source->resolver.uid = (uid_t)json_get_int(request, "uid", -1);
    source->resolver.debuginfod = !is_ordinary && json_get_bool(request, "debuginfod", false);
    return 0;
}

static bool has_found_service(const json_object *answer) {
    const json_object *services = json_get(answer, "services");
    return !json_length(services) || json_get(json_at(services, 0), "kind");
}

/* A name that is neither a session nor a service is an error, and not an empty answer. */
static int refuse_service(const struct source *source, const json_object *answer,
                          struct error *err) {
    const json_object *unmatched = json_get(json_get(answer, "quality"), "unmatched");
    return error_set(err, ERROR_NO_SUCH_SESSION, "there is no session %.80s, so %s was asked. %s",
                     source->service, source->session,
                     json_get_text(unmatched, "message", "It has no sample in this window."));
}

/* One service may be idle on one side of a comparison. */
static int check_services(const struct source *source, const struct source *earlier,
                          const json_object *reply, struct error *err) {
    const json_object *after = json_get(reply, "after") ?: reply,
                      *before = json_get(reply, "before");
    bool is_same = before && (!earlier || streq(earlier->service ?: "", source->service ?: ""));
    if (is_same && has_found_service(before))
        return 0;
    if (source->service && !has_found_service(after))
        return refuse_service(source, after, err);
    if (!is_same && earlier && earlier->service && !has_found_service(before))
        return refuse_service(earlier, before, err);
    return 0;
}

static int answer_request(const json_object *request, json_object **ret_reply, struct error *err) {
    AUTO(debug_queries_free) struct debug_queries debug_queries = {};
    AUTO(source_freep) struct source *source = NULL;
    AUTO(source_freep) struct source *earlier = NULL;
    int r = open_source(request, "source", &debug_queries, &source, err);
    if (r >= 0 && json_get(request, "earlier"))
        r = open_source(request, "earlier", &debug_queries, &earlier, err);
    if (r < 0)
        return r;
    const char *method = json_get_text(request, "method", "");
    json_object *parameters = json_get(request, "parameters");
    struct observer observer = {.progress = on_progress, .write = on_write};
    r = streq(method, "Diff") ? answer_diff((struct source *[]){earlier ?: source, source},
                                            parameters, &observer, ret_reply, err)
                              : answer(source, method, parameters, &observer, ret_reply, err);
    return r < 0 ? r : check_services(source, earlier, *ret_reply, err);
}

int query_process_main(void) {
    child_yield("perfd-query");
    AUTO_JSON json_object *request = receive_request();
    if (!request)
        return EXIT_FAILURE;
    thread_lower_priority();

    AUTO_JSON json_object *reply = NULL;
    struct error err = {};
    int r = answer_request(request, &reply, &err);
    const char *text = r < 0 ? NULL : json_format(reply);
    if (r >= 0 && !text)
        error_set(&err, ERROR_LIMIT, "the reply is over the limit of 2 GiB; ask for fewer rows");
    else if (r < 0 && !err.message[0])
        error_errno(&err, r, "the query failed");
    r = text ? send_and_wait(QUERY_REPLY, text, strlen(text))
             : send_and_wait(QUERY_ERROR, &err, sizeof(err));
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
