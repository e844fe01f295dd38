#include "lib/launch.h"

#include "lib/ask.h"
#include "show/quality.h"

bool launch_sets_any(const struct option_group *group, const json_object *parameters) {
    for (const struct option_row *row = group->rows; row->name; row++)
        if (row->parameter && json_get(parameters, row->parameter))
            return true;
    return false;
}

bool launch_has_target(const json_object *parameters) {
    return launch_sets_any(&target_options, parameters) ||
           launch_sets_any(&rule_options, parameters);
}

void launch_append_flags(const struct option_group *group, struct buffer *out) {
    for (const struct option_row *row = group->rows; row->name; row++)
        if (row->parameter)
            buffer_printf(out, "%s--%s", out->len ? ", " : "", row->name);
}

void launch_move_member(json_object *from, const char *name, json_object *to, const char *as) {
    if (json_get(from, name))
        json_set(to, as, json_object_get(json_get(from, name)));
    json_object_object_del(from, name);
}

void launch_apply_settings(const struct invocation *invocation, json_object *parameters) {
    if (json_get(invocation->settings, "no-children"))
        json_set_bool(parameters, "children", false);
}

int launch_call(struct launch *launch, struct invocation *invocation, const char *method,
                json_object **ret_reply, struct error *err) {
    AUTO_JSON json_object *unwanted = NULL;
    return ask_method(invocation, method, launch->which, ret_reply ?: &unwanted, err);
}

int launch_begin(struct launch *launch, struct invocation *invocation, json_object *parameters,
                 struct error *err) {
    launch_apply_settings(invocation, parameters);
    if (invocation->program) {
        int r = child_hold(invocation->program, &launch->child, err);
        if (r < 0)
            return r;
        json_set_int(json_set_array(parameters, "pids"), NULL, launch->child.pid);
        json_set_bool(parameters, "from_exec", true);
    }
    AUTO_JSON json_object *reply = NULL;
    int r = ask_method(invocation, "Start", parameters, &reply, err);
    if (r < 0) {
        child_finish(&launch->child);
        launch->child = CHILD_NONE;
        return r;
    }
    child_defer_signals(&launch->saved_mask);
    launch->which = json_object_new_object();
    json_set_text(launch->which, "session", json_get_text(json_get(reply, "session"), "name", ""));
    warnings_print(&invocation->diagnostics, json_get(reply, "warnings"));
    screen_flush(&invocation->diagnostics, NULL);

    r = invocation->program ? child_release(&launch->child, invocation->program[0], err) : 0;
    if (r < 0)
        launch_call(launch, invocation, "Remove", NULL, &(struct error){});
    return r;
}

void launch_end(struct launch *launch, struct invocation *invocation) {
    while (launch->child.pid)
        child_wait(&launch->child, INT64_MAX);
    invocation->program_status = launch->child.exit_status;
    if (launch->which)
        child_restore_signals(&launch->saved_mask);
    json_object_put(TAKE_PTR(launch->which));
}
