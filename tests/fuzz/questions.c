#include "questions.h"

#include "protocol/answer.h"
#include "protocol/answer_diff.h"

/* The windows lie within the seeds' sessions. A timeline without one could have a million steps,
 * and would take most of the fuzzer's time. */
const struct question questions[] = {
    {"Snapshot", "{}"},
    {"Snapshot", "{'file':true}"},
    {"Report", "{'sort':['pid','tid','cpu','cgroup','sym'],'last_ns':50000000}"},
    {"Report", "{'children':true,'inline':true,'call_graph':'callers'}"},
    {"Report", "{'wall':true,'call_graph':'callees','since_usec':1772334720020000}"},
    {"Report", "{'comms':['t*'],'syms':['f*'],'calls_of':{'dso':'app','sym':'f1'}}"},
    {"Stat", "{'by':['tid','cpu']}"},
    {"Stat", "{'by':['core'],'interval_ns':1000000000,'until_usec':1772334723000000}"},
    {"Timeline", "{'last_ns':600000000000}"},
    {"Explain", "{'last_ns':600000000000}"},
    {"Marks", "{}"},
    {"Export", "{'format':'folded','wall':true}"},
    {"Export", "{'format':'pprof','inline':true}"},
    {"Export", "{'format':'otlp','labels':['uid','cpu','comm']}"},
    {"Export", "{'format':'script'}"},
    {"Export", "{'format':'jsonl','inline':true}"},
    {"Export", "{'format':'html'}"},
    {"Export", "{'format':'svg'}"},
    {"Diff", "{'before':{'until_usec':1772334720050000},'after':{'last_ns':50000000}}"},
    {"Diff", "{'children':true,'format':'html'}"},
    {"Timeline", "{'until_usec':600000000}"},
    {"Report", "{'overview':true,'wakers':true,'children':true,'sort':['title','sym']}"},
    {"Export", "{'format':'jsonl','wakers':true,'titles':true}"},
    {"Timeline", "{'wall':true,'last_ns':600000000000}"},
    {"Snapshot", "{'file':true,'titles':true,'last_ns':999000000}"},
    {"Report", "{'sort':['language','srcline','sym'],'frames':'all'}"},
    {"Report", "{'memory':true,'call_graph':'callees'}"},
    {"Breakdown", "{'by':'thread','wall':true}"},
    {"Breakdown", "{'by':'service','sizes':true}"},
    {"Export", "{'format':'jsonl','memory':true,'heap':true}"},
    {"Timeline", "{'memory':true,'last_ns':600000000000}"},
    {"Report", "{'frames':'native','under':['f*','<lambda>:3']}"},
    {"Annotate", "{'function':'f1','children':true}"},
    {"Annotate", "{'function':'stir'}"},
};
const size_t question_count = ARRAY_LEN(questions);

const struct interface *perfd_interface(void) {
    static struct interface *interface;
    struct error err;
    if (!interface)
        require(interface_parse(embedded_io_perfd_varlink, &interface, &err) >= 0, "%s",
                err.message);
    return interface;
}

static int collect(void *exported, const void *data, size_t size_bytes, bool is_text) {
    touch(data, size_bytes);
    if (exported)
        buffer_put(exported, data, size_bytes);
    return 0;
}

void put_call(struct source *source, const char *method, json_object *parameters,
              struct buffer *exported) {
    struct observer observer = {.context = exported, .write = collect};
    AUTO_JSON json_object *reply = NULL;
    struct error err = {};
    int r = streq(method, "Diff") ? answer_diff((struct source *[]){source, source}, parameters,
                                                &observer, &reply, &err)
                                  : answer(source, method, parameters, &observer, &reply, &err);
    if (r < 0)
        require(err.message[0], "%s failed with %d", method, r);
    else
        require(interface_check_reply(perfd_interface(), method, reply, &err) >= 0, "%s: %s",
                method, err.message);
}

void put_question(struct source *source, size_t number) {
    const struct question *question = &questions[number % question_count];
    AUTO_JSON json_object *parameters = json_tokener_parse(question->parameters);
    struct error err;
    /* With one worker, an input takes the same path each time. */
    json_set_int(parameters, "jobs", 1);
    require(interface_check_call(perfd_interface(), question->method, parameters, &err) >= 0, "%s",
            err.message);
    put_call(source, question->method, parameters, NULL);
}
