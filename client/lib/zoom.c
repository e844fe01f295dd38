#include "lib/zoom.h"

#include "base/clock.h"
#include "parse/instant.h"
#include "show/session.h"

#define USEC_PER_MSEC 1000

static void add_word(struct buffer *line, const char *option, const char *value) {
    AUTO_FREE char *quoted = shell_quoted(value);
    buffer_printf(line, "%s%s%s%s", line->len ? " " : "", option, *option ? " " : "", quoted);
}

static void add_source(struct buffer *line, const struct invocation *invocation) {
    static const char *const options[][2] = {
        {"input", "-i"}, {"symfs", "--symfs"}, {"kallsyms", "--kallsyms"}, {"socket", "--socket"}};
    const json_object *parameters = invocation->parameters;
    bool names_service =
        json_get(invocation->reply, "services") && !json_get(parameters, "services");
    if (!json_get(invocation->settings, "input"))
        add_word(line, "",
                 json_get_text(names_service ? parameters : invocation->reply, "session", ""));
    for (size_t i = 0; i < ARRAY_LEN(options); i++)
        if (json_get(invocation->settings, options[i][0]))
            add_word(line, options[i][1], json_get_text(invocation->settings, options[i][0], ""));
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

char *zoom_arguments(const struct invocation *invocation, const json_object *span,
                     int64_t margin_usec) {
    int64_t since_usec = MAX(json_get_int(span, "since_usec", 0) - margin_usec, 0);
    since_usec -= since_usec % USEC_PER_MSEC;
    int64_t msec =
        (json_get_int(span, "until_usec", 0) + margin_usec - since_usec - 1) / USEC_PER_MSEC + 1;
    struct buffer line = {};
    add_source(&line, invocation);
    add_time(&line, since_usec, !streq(json_get_text(invocation->settings, "input", ""), "-"));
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
