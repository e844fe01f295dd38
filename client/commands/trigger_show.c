#include "commands/trigger_show.h"

#include "base/clock.h"
#include "base/human.h"
#include "condition/condition.h"
#include "show/grid.h"
#include "show/quality.h"
#include "show/session.h"

static const char *text_of(const json_object *object, const char *key) {
    return json_get_text(object, key, "");
}

static struct human duration_of(const json_object *object, const char *key) {
    return human_duration(json_get_int(object, key, 0));
}

/* A name that matches nothing is no error, since both outlast their sessions. */
static void print_none(struct invocation *invocation, const char *what, const char *hint) {
    const char *session = json_get_text(invocation->parameters, "session", NULL);
    if (session)
        screen_line(&invocation->out, STYLE_PLAIN, "No %s of a session called %s.", what, session);
    else
        screen_line(&invocation->out, STYLE_PLAIN, "No %s. %s", what, hint);
}

void triggers_show_added(struct invocation *invocation, const json_object *reply) {
    const json_object *trigger = json_get(reply, "trigger");
    struct screen *out = &invocation->out;
    warnings_print(&invocation->diagnostics, json_get(reply, "warnings"));
    screen_field(out, "", 0, STYLE_PLAIN, "Added the trigger %s to %s: %s.",
                 text_of(trigger, "name"), text_of(trigger, "session"), text_of(trigger, "when"));
    screen_field(out, "", 0, STYLE_PLAIN,
                 "It keeps %s before a firing and %s after, and fires at most once in %s.",
                 duration_of(trigger, "before_ns").text, duration_of(trigger, "after_ns").text,
                 duration_of(trigger, "cooldown_ns").text);
    screen_line(out, STYLE_DIM, "See what it has kept: perfctl trigger snapshots");
}

/* What is measured at present, in the unit of the condition. To be freed. */
static char *present_value(const json_object *trigger) {
    struct condition condition;
    struct error ignored;
    json_object *value = json_get(trigger, "value");
    if (!value || condition_parse(text_of(trigger, "when"), &condition, &ignored) < 0)
        return xstrdup("-");
    double rate = json_object_get_double(value);
    if (condition.kind == CONDITION_MEMORY)
        return xasprintf("%s%s", human_size((int64_t)CLAMP(rate, 0, 1e18)).text,
                         condition.growth_ns ? "/s" : "");
    return condition.kind == CONDITION_COUNTER
               ? xasprintf("%s/s", human_count((int64_t)CLAMP(rate + 0.5, 0, 1e18)).text)
               : xasprintf("%.*f%%", condition.kind == CONDITION_PRESSURE, rate);
}

static void add_trigger(struct grid *grid, const json_object *trigger) {
    const char *state = text_of(trigger, "state");
    int64_t fired_usec = json_get_int(trigger, "fired_usec", 0);
    AUTO_FREE char *value = present_value(trigger);
    grid_add(grid, STYLE_PLAIN, text_of(trigger, "name"));
    grid_add(grid, STYLE_PLAIN, text_of(trigger, "session"));
    grid_add(grid, STYLE_PLAIN, text_of(trigger, "when"));
    grid_add(grid, STYLE_PLAIN, value);
    grid_add(grid,
             streq(state, "armed")    ? STYLE_GOOD
             : streq(state, "failed") ? STYLE_HOT
                                      : STYLE_PLAIN,
             state);
    grid_add_int(grid, json_get_int(trigger, "firings", 0));
    grid_add(grid, STYLE_PLAIN, fired_usec ? human_instant(fired_usec).text : "-");
}

void triggers_show_list(struct invocation *invocation, const json_object *reply) {
    const json_object *triggers = json_get(reply, "triggers");
    struct screen *out = &invocation->out;
    if (json_length(triggers) == 0) {
        print_none(invocation, "triggers",
                   "Add one: perfctl trigger SESSION --when 'cpu > 200% for 5s'");
        return;
    }
    AUTO(grid_free) struct grid grid = {.key_columns = 1};
    grid_text_column(&grid, "Trigger", NULL);
    grid_text_column(&grid, "Session", NULL);
    grid_text_column(&grid, "When", NULL);
    grid_number_column(&grid, "Now");
    grid_text_column(&grid, "State", NULL);
    grid_number_column(&grid, "Fired");
    grid_text_column(&grid, "Last", NULL);
    for (size_t i = 0; i < json_length(triggers); i++)
        add_trigger(&grid, json_at(triggers, i));
    grid_print(&grid, out);

    for (size_t i = 0; i < json_length(triggers); i++) {
        const json_object *trigger = json_at(triggers, i);
        int64_t skipped = json_get_int(trigger, "skipped", 0);
        if (json_get(trigger, "reason"))
            screen_field(out, "", 0, STYLE_WARNING, "%s is not armed: %s", text_of(trigger, "name"),
                         text_of(trigger, "reason"));
        if (skipped)
            screen_field(out, "", 0, STYLE_WARNING, "%s skipped %s while it cooled down.",
                         text_of(trigger, "name"), human_counted(skipped, "firing").text);
    }
}

void triggers_show_removed(struct invocation *invocation, const json_object *reply) {
    const json_object *trigger = json_get(reply, "trigger");
    screen_field(&invocation->out, "", 0, STYLE_PLAIN, "Removed the trigger %s.%s",
                 text_of(trigger, "name"),
                 json_get_bool(trigger, "declared", false)
                     ? " perfd.conf declares it, so it comes back at the next reload or restart."
                     : "");
    warnings_print(&invocation->diagnostics, json_get(reply, "warnings"));
}

static void add_snapshot(struct grid *grid, const json_object *snapshot) {
    const char *state = text_of(snapshot, "state");
    int64_t length_usec =
        json_get_int(snapshot, "until_usec", 0) - json_get_int(snapshot, "since_usec", 0);
    bool is_kept = streq(state, "kept");
    grid_add_int(grid, json_get_int(snapshot, "id", 0));
    grid_add(grid, STYLE_PLAIN, human_instant(json_get_int(snapshot, "fired_usec", 0)).text);
    grid_add(grid, STYLE_PLAIN, text_of(snapshot, "trigger"));
    grid_add(grid, STYLE_PLAIN, text_of(snapshot, "session"));
    grid_add(grid, STYLE_PLAIN, is_kept ? human_duration(length_usec * NS_PER_USEC).text : "-");
    grid_add(grid, streq(state, "failed") ? STYLE_HOT : STYLE_PLAIN,
             is_kept ? human_size(json_get_int(snapshot, "size_bytes", 0)).text : state);
    grid_add(grid, STYLE_PLAIN, text_of(snapshot, "cause"));
}

static void print_reason(struct screen *out, const json_object *snapshot) {
    if (json_get(snapshot, "reason"))
        screen_field(out, "", 0, STYLE_WARNING, "Snapshot %" PRId64 "%s: %s.",
                     json_get_int(snapshot, "id", 0),
                     streq(text_of(snapshot, "state"), "failed") ? " failed" : "",
                     text_of(snapshot, "reason"));
}

void triggers_show_snapshots(struct invocation *invocation, const json_object *reply) {
    const json_object *snapshots = json_get(reply, "snapshots");
    struct screen *out = &invocation->out;
    if (json_length(snapshots) == 0) {
        print_none(invocation, "snapshots",
                   "A trigger keeps one when it fires; see perfctl trigger list");
        return;
    }
    AUTO(grid_free) struct grid grid = {.key_columns = 1};
    grid_number_column(&grid, "No.");
    grid_text_column(&grid, "Fired", NULL);
    grid_text_column(&grid, "Trigger", NULL);
    grid_text_column(&grid, "Session", NULL);
    grid_number_column(&grid, "Length");
    grid_number_column(&grid, "Size");
    grid_text_column(&grid, "Cause", NULL);
    for (size_t i = 0; i < json_length(snapshots); i++)
        add_snapshot(&grid, json_at(snapshots, i));
    grid_print(&grid, out);
    for (size_t i = 0; i < json_length(snapshots); i++)
        print_reason(out, json_at(snapshots, i));
}

void triggers_show_fetched(struct invocation *invocation, const json_object *reply) {
    const json_object *snapshot = json_get(reply, "snapshot");
    struct screen *out = &invocation->out;
    AUTO_FREE char *path = shell_quoted(text_of(invocation->settings, "output"));
    screen_field(
        out, "", 0, STYLE_PLAIN, "Saved snapshot %" PRId64 " of %s, %s (%s).",
        json_get_int(snapshot, "id", 0), text_of(snapshot, "session"),
        human_span(json_get_int(snapshot, "since_usec", 0), json_get_int(snapshot, "until_usec", 0))
            .text,
        human_size(json_get_int(snapshot, "size_bytes", 0)).text);
    screen_field(out, "", 0, STYLE_PLAIN, "%s fired at %s: %s.", text_of(snapshot, "trigger"),
                 human_instant(json_get_int(snapshot, "fired_usec", 0)).text,
                 text_of(snapshot, "cause"));
    print_reason(out, snapshot);
    screen_line(out, STYLE_DIM, "Look at it: perfctl timeline -i %s", path);
}

void triggers_show_deleted(struct invocation *invocation, const json_object *reply) {
    screen_line(&invocation->out, STYLE_PLAIN, "Deleted snapshot %" PRId64 ".",
                json_get_int(json_get(reply, "snapshot"), "id", 0));
    warnings_print(&invocation->diagnostics, json_get(reply, "warnings"));
}
