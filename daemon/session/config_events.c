#include "session/config_events.h"

#include "config/trigger_settings.h"
#include "session/launch.h"

static int resolve(const struct config *config, json_object *parameters, struct session *session,
                   struct error *err) {
    int r = settings_parse(parameters, &session->settings, err);
    if (r >= 0)
        r = launch_resolve_events(session, err);
    return r < 0 ? r : access_admit_session(session, NULL, 0, &config->limits, err);
}

/* Checks the session's list as far as this line brought it. */
static int check_list(const struct config *config, const struct event_line *line,
                      struct error *err) {
    AUTO_JSON json_object *parameters = json_object_new_object();
    json_set_bool(parameters, "all", true);
    json_set_int(parameters, "frequency_hz", 1);
    json_object *list = json_set_array(parameters, line->parameter);
    for (size_t i = 0; i < line->items; i++)
        json_set(list, NULL, json_object_get(json_at(json_get(line->section, line->parameter), i)));
    AUTO(session_freep) struct session *session = session_new();
    int r = resolve(config, parameters, session, err);
    return r < 0 ? r : access_check_sampled(&session->sampled, err);
}

static int check_condition(const struct config *config, json_object *section, struct error *err) {
    struct trigger_settings trigger;
    AUTO(vec_free) struct events watched = {};
    int r = trigger_settings_parse(section, &trigger, err);
    if (r < 0 || trigger.condition.kind != CONDITION_COUNTER)
        return r;
    r = events_parse("", trigger.condition.subject, &watched, err);
    json_object *declared = config_find(&config->standing, trigger.session);
    AUTO(session_freep) struct session *session = session_new();
    if (r < 0 || !declared || resolve(config, declared, session, err) < 0)
        return r; /* a fault of the session's is reported at its own line */
    vec_foreach(counted, &session->counted.all) {
        if (event_same(counted, watched.all.items))
            return 0;
    }
    return error_set(err, ERROR_INVALID, "this needs \"count = %s\" in [session %s]",
                     trigger.condition.subject, trigger.session);
}

int config_check_events(const struct config *config, const char *path, struct error *err) {
    vec_foreach(line, &config->event_lines) {
        int r = streq(line->parameter, "when") ? check_condition(config, line->section, err)
                                               : check_list(config, line, err);
        if (r < 0 && (err->kind == ERROR_INVALID || err->kind == ERROR_LIMIT))
            return error_set(err, ERROR_INVALID, "%s:%d: %s", path, line->number, err->message);
    }
    return 0;
}
