#include "lib/zoom.h"

#include "base/clock.h"
#include "parse/instant.h"
#include "show/findings.h"
#include "show/session.h"

#define USEC_PER_MSEC 1000

static void add_word(struct buffer *line, const char *option, const char *value) {
    AUTO_FREE char *quoted = shell_quoted(value);
    buffer_printf(line, "%s%s%s%s", line->len ? " " : "", option, *option ? " " : "", quoted);
}

/* Returns the options that chose the recording, each followed by its value. */
static json_object *source_words(const struct invocation *invocation) {
    static const char *const options[] = {"--symfs", "--kallsyms", "--socket"};
    const json_object *inputs = json_get(invocation->settings, "inputs");
    json_object *words = json_object_new_array();
    for (size_t i = 0; i < json_length(inputs); i++) {
        json_set_text(words, NULL, "-i");
        json_set(words, NULL, json_object_get(json_at(inputs, i)));
    }
    for (size_t i = 0; i < ARRAY_LEN(options); i++) {
        json_object *value = json_get(invocation->settings, options[i] + strlen("--"));
        if (!value)
            continue;
        json_set_text(words, NULL, options[i]);
        json_set(words, NULL, json_object_get(value));
    }
    return words;
}

static void add_source(struct buffer *line, const struct invocation *invocation) {
    AUTO_JSON json_object *words = source_words(invocation);
    const json_object *parameters = invocation->parameters;
    bool names_service =
        json_get(invocation->reply, "services") && !json_get(parameters, "services");
    if (!json_get(invocation->settings, "input"))
        add_word(line, "",
                 json_get_text(names_service ? parameters : invocation->reply, "session", ""));
    for (size_t i = 0; i < json_length(words); i++)
        add_word(line, "", json_object_get_string(json_at(words, i)));
}

static void add_filters(struct buffer *line, const json_object *parameters) {
    for (const struct option_row *row = filter_options.rows; row->name; row++) {
        const json_object *items = json_get(parameters, row->parameter);
        AUTO(buffer_free) struct buffer list = {};
        for (size_t i = 0; i < json_length(items); i++)
            buffer_printf(&list, "%s%s", i ? "," : "", json_object_get_string(json_at(items, i)));
        if (row->type == OPTION_WORD)
            buffer_put_text(&list, json_get_text(parameters, row->parameter, ""));
        AUTO_FREE char *option = xasprintf("--%s", row->name);
        if (list.len)
            add_word(line, option, buffer_text(&list));
    }
}

static bool reads_as(const char *text, int64_t usec, bool may_be_bare) {
    struct instant instant;
    int64_t now_usec = realtime_usec();
    if (instant_parse(text, now_usec, &instant, &(struct error){}) < 0)
        return false;
    /* What holds from now holds from any earlier end that the recording may have. */
    if (instant.is_bare &&
        (!may_be_bare || instant_latest(&instant, now_usec, &instant.usec, NULL) < 0))
        return false;
    return instant.usec == usec;
}

/* In the shortest way that cannot be taken for another time. `usec` is whole milliseconds. */
static void add_time(struct buffer *line, int64_t usec, bool may_be_bare) {
    static const char *const formats[] = {"%T", "%F %T"};
    time_t sec = usec / USEC_PER_SEC;
    int msec = (int)(usec % USEC_PER_SEC / USEC_PER_MSEC);
    AUTO_FREE char *fraction = msec ? xasprintf(".%03d", msec) : xstrdup("");
    struct tm parts;
    for (size_t i = 0; i < ARRAY_LEN(formats) && localtime_r(&sec, &parts); i++) {
        char clock[64];
        strftime(clock, sizeof(clock), formats[i], &parts);
        AUTO_FREE char *text = xasprintf("%s%s", clock, fraction);
        if (reads_as(text, usec, may_be_bare)) {
            add_word(line, "--at", text);
            return;
        }
    }
    buffer_printf(line, " --at @%" PRId64 "%s", (int64_t)sec, fraction);
}

static bool has_known_end(const struct invocation *invocation) {
    return !streq(json_get_text(invocation->settings, "input", ""), "-");
}

void zoom_complete_evidence(const struct invocation *invocation) {
    AUTO_JSON json_object *words = source_words(invocation);
    json_object *session = json_get(invocation->reply, "session");
    for (size_t i = 0; finding_at(invocation->reply, i); i++) {
        json_object *finding = finding_at(invocation->reply, i);
        json_object *given = json_get(finding, "evidence"), *whole = json_object_new_array();
        for (size_t k = 0; k < json_length(given); k++) {
            json_set(whole, NULL, json_object_get(json_at(given, k)));
            if (k == 0 && session && !json_get(invocation->settings, "input"))
                json_set(whole, NULL, json_object_get(session));
            for (size_t word = 0; k == 0 && word < json_length(words); word++)
                json_set(whole, NULL, json_object_get(json_at(words, word)));
        }
        json_set(finding, "evidence", whole);
    }
}

char *zoom_evidence(const struct invocation *invocation, const json_object *finding) {
    const json_object *evidence = json_get(finding, "evidence");
    struct buffer line = {};
    for (size_t i = 0; i < json_length(evidence); i++) {
        const char *word = json_object_get_string(json_at(evidence, i)) ?: "";
        struct instant instant;
        if (streq(word, "--at") && i + 1 < json_length(evidence) &&
            instant_parse(json_object_get_string(json_at(evidence, i + 1)) ?: "", 0, &instant,
                          &(struct error){}) >= 0) {
            add_time(&line, instant.usec, has_known_end(invocation));
            i++;
        } else {
            add_word(&line, "", word);
        }
    }
    return buffer_text(&line);
}

char *zoom_arguments(const struct invocation *invocation, const json_object *span,
                     int64_t margin_usec) {
    int64_t since_usec = MAX(json_get_int(span, "since_usec", 0) - margin_usec, 0);
    since_usec -= since_usec % USEC_PER_MSEC;
    int64_t msec =
        (json_get_int(span, "until_usec", 0) + margin_usec - since_usec - 1) / USEC_PER_MSEC + 1;
    struct buffer line = {};
    add_source(&line, invocation);
    add_time(&line, since_usec, has_known_end(invocation));
    if (msec % 1000)
        buffer_printf(&line, " --for %" PRId64 "ms", msec);
    else
        buffer_printf(&line, " --for %" PRId64 "s", msec / 1000);
    add_filters(&line, invocation->parameters);
    if (json_get(invocation->parameters, "wall"))
        buffer_put_text(&line,
                        json_get(invocation->parameters, "idle") ? " --wall --idle" : " --wall");
    return buffer_text(&line);
}
