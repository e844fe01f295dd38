#include "top/fetch.h"

#include "base/pool.h"
#include "lib/ask.h"
#include "protocol/answer.h"
#include "protocol/client.h"
#include "query/input.h"

static int find_extent(struct invocation *invocation, json_object *parameters,
                       const struct observer *observer, struct extent *ret, struct error *err) {
    if (invocation->source)
        return source_span(invocation->source, &ret->since_usec, &ret->until_usec, err);
    AUTO_JSON json_object *reply = NULL;
    int r = ask_describe(invocation, parameters, observer, &reply, err);
    if (r < 0)
        return r;
    const json_object *session = json_get(reply, "session");
    ask_pin_session(parameters, reply);
    *ret = (struct extent){json_get_int(session, "since_usec", 0),
                           json_get_int(session, "until_usec", 0),
                           streq(json_get_text(session, "state", ""), "recording")};
    return 0;
}

int fetch_extent(struct invocation *invocation, json_object *parameters, struct extent *ret,
                 struct error *err) {
    return find_extent(invocation, parameters, NULL, ret, err);
}

static void *work(void *argument) {
    struct fetch *fetch = argument;
    struct invocation *invocation = fetch->invocation;
    struct observer observer = {.cancelled = &fetch->cancelled};
    int r = find_extent(invocation, fetch->question, &observer, &fetch->extent, &fetch->err);
    if (r >= 0 && invocation->source)
        r = answer(invocation->source, "Report", fetch->question, &observer, &fetch->reply,
                   &fetch->err);
    else if (r >= 0)
        r = ask_observed(invocation, "Report", fetch->question, &observer, &fetch->reply,
                         &fetch->err);
    /* The next call connects again. */
    if (r < 0 && fetch->err.kind != ERROR_NO_DATA)
        client_free(TAKE_PTR(invocation->client));
    fetch->result = r;
    fetch->is_done = true;
    return NULL;
}

int fetch_start(struct fetch *fetch, struct invocation *invocation, const struct top *top,
                struct error *err) {
    *fetch = (struct fetch){invocation, top_question(top), .extent = top->extent};
    int r = thread_start(&fetch->thread, "fetch", work, fetch);
    if (r >= 0)
        return 0;
    json_object_put(TAKE_PTR(fetch->question));
    return error_errno(err, r, "cannot start the thread that asks");
}

static void join(struct fetch *fetch) {
    pthread_join(fetch->thread, NULL);
    json_object_put(TAKE_PTR(fetch->question));
}

int fetch_finish(struct fetch *fetch, struct top *top) {
    join(fetch);
    top->extent = fetch->extent;
    top->problem = fetch->result < 0 ? fetch->err : (struct error){};
    if (fetch->result < 0 && fetch->err.kind != ERROR_NO_DATA)
        return fetch->result;
    top_take_reply(top, TAKE_PTR(fetch->reply));
    return 0;
}

void fetch_cancel(struct fetch *fetch) {
    if (!fetch->question)
        return;
    fetch->cancelled = true;
    join(fetch);
    json_object_put(TAKE_PTR(fetch->reply));
}
