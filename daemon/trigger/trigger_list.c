/* Which triggers there are: adding, removing and listing them, and their file. */
#include "trigger/internal.h"

#include <stdio.h>

#include "base/file.h"
#include "base/human.h"
#include "base/log.h"
#include "base/suggest.h"

#define TRIGGER_LIST_MAX_BYTES (64 * MIB)

static void trigger_free(struct trigger *trigger) {
    metric_free(&trigger->metric);
    findings_free(&trigger->findings);
    free(trigger->checks.failure);
    free(trigger->reason);
    free(trigger);
}
DEFINE_AUTO(struct trigger *, trigger_free)

void trigger_list_free(struct triggers *triggers) {
    vec_foreach(trigger, &triggers->trigger_list)
        trigger_free(*trigger);
    vec_free(&triggers->trigger_list);
}

static struct trigger *named(const struct triggers *triggers, const char *name) {
    vec_foreach(trigger, &triggers->trigger_list) {
        if (strcasecmp((*trigger)->settings.name, name) == 0)
            return *trigger;
    }
    return NULL;
}

static void drop(struct triggers *triggers, struct trigger *trigger) {
    vec_remove(&triggers->trigger_list, trigger);
    trigger_free(trigger);
}

/* The cool-down goes on from an earlier firing, but never for longer than itself. */
static void take_history(struct trigger *trigger, int64_t firings, int64_t fired_usec) {
    trigger->firings = firings;
    trigger->fired_usec = CLAMP(fired_usec, 0, realtime_usec());
    if (trigger->fired_usec)
        trigger->alarm.ready_ns = instant_ns(trigger->fired_usec) + trigger->settings.cooldown_ns;
}

static json_object *describe_lasting(const struct trigger *trigger) {
    json_object *object = json_object_new_object();
    trigger_settings_describe(&trigger->settings, object);
    json_set_int(object, "uid", trigger->owner.uid);
    json_set_bool(object, "declared", trigger->is_declared);
    json_set_int(object, "firings", trigger->firings);
    if (trigger->fired_usec)
        json_set_int(object, "fired_usec", trigger->fired_usec);
    return object;
}

static json_object *describe(const struct trigger *trigger) {
    static const char *const states[] = {
        [TRIGGER_WAITING] = "waiting", [TRIGGER_ARMED] = "armed", [TRIGGER_FAILED] = "failed"};
    json_object *object = describe_lasting(trigger);
    bool cools = trigger->state == TRIGGER_ARMED && monotonic_ns() < trigger->alarm.ready_ns;
    json_set_text(object, "state", cools ? "cooling" : states[trigger->state]);
    if (trigger->reason)
        json_set_text(object, "reason", trigger->reason);
    if (trigger->alarm.spell.has_rate)
        json_set_double(object, "value", trigger->alarm.spell.rate);
    json_set_uint(object, "skipped", trigger->alarm.skipped);
    return object;
}

json_object *trigger_list_describe(const struct triggers *triggers) {
    json_object *object = json_object_new_object();
    json_set_int(object, "last_snapshot", triggers->last_id);
    json_object *list = json_set_array(object, "triggers");
    vec_foreach(trigger, &triggers->trigger_list)
        json_set_bool(json_set(list, NULL, describe_lasting(*trigger)), "restricted",
                      (*trigger)->owner.is_ordinary);
    return object;
}

static void load_trigger(struct triggers *triggers, json_object *object) {
    AUTO(trigger_freep) struct trigger *trigger = xnew(struct trigger, 1);
    struct error err;
    if (trigger_settings_parse(object, &trigger->settings, &err) < 0) {
        log_error("dropped the trigger %s: %s", json_get_text(object, "name", ""), err.message);
        return;
    }
    trigger->owner = (struct principal){(uid_t)json_get_int(object, "uid", 0),
                                        json_get_bool(object, "restricted", true)};
    trigger->is_declared = json_get_bool(object, "declared", false);
    take_history(trigger, json_get_int(object, "firings", 0),
                 json_get_int(object, "fired_usec", 0));
    vec_push(&triggers->trigger_list, TAKE_PTR(trigger));
}

void trigger_list_load(struct triggers *triggers) {
    int dir_fd = triggers->manager->state.fd;
    AUTO(buffer_free) struct buffer text = {};
    int r = file_read(dir_fd, TRIGGER_LIST_FILE, TRIGGER_LIST_MAX_BYTES, &text);
    AUTO_JSON json_object *object = r < 0 ? NULL : json_tokener_parse(buffer_text(&text));
    if (!object && r != -ENOENT) {
        renameat(dir_fd, TRIGGER_LIST_FILE, dir_fd, TRIGGER_LIST_FILE ".damaged");
        log_error("cannot read " TRIGGER_LIST_FILE
                  ", so only the triggers of perfd.conf are left; it is "
                  "now " TRIGGER_LIST_FILE ".damaged");
    }
    triggers->last_id = CLAMP(json_get_int(object, "last_snapshot", 0), 0, INT64_MAX / 2);
    json_object *list = json_get(object, "triggers");
    for (size_t i = 0; i < json_length(list); i++)
        load_trigger(triggers, json_at(list, i));
}

static bool is_same(const struct trigger_settings *a, const struct trigger_settings *b) {
    return streq(a->session, b->session) && streq(a->condition.text, b->condition.text) &&
           a->before_ns == b->before_ns && a->after_ns == b->after_ns &&
           a->cooldown_ns == b->cooldown_ns;
}

static void declare(struct triggers *triggers, json_object *parameters) {
    AUTO(trigger_freep) struct trigger *trigger = xnew(struct trigger, 1);
    struct error err;
    trigger_settings_parse(parameters, &trigger->settings, &err); /* they were checked when read */
    const struct trigger_settings *settings = &trigger->settings;
    struct trigger *old = named(triggers, settings->name);
    if (old && old->owner.is_ordinary) { /* or any user could keep this one from being armed */
        log_warning("the trigger %s of user %u is removed, since perfd.conf declares that name",
                    settings->name, old->owner.uid);
        drop(triggers, TAKE_PTR(old));
    }
    if (old && !old->is_declared) {
        log_error("the trigger %s is not added, since somebody has made one of that name",
                  settings->name);
        return;
    }
    if (old && is_same(&old->settings, settings))
        return;
    trigger->is_declared = true;
    struct metric_reading reading;
    int r = trigger_eval_probe(triggers, trigger, &reading, &err);
    if (r < 0 && old && trigger_eval_probe(triggers, old, &reading, &(struct error){}) >= 0) {
        log_error("the trigger %s keeps its earlier settings, since the new ones cannot fire: %s",
                  settings->name, err.message);
        return;
    }
    if (r != METRIC_READY)
        log_warning("the trigger %s is not armed: %s", settings->name, err.message);
    if (old) {
        take_history(trigger, old->firings, old->fired_usec);
        drop(triggers, old);
    }
    vec_push(&triggers->trigger_list, TAKE_PTR(trigger));
}

void trigger_list_declare(struct triggers *triggers, const struct config *config) {
    bool had_any = triggers->trigger_list.len > 0;
    for (size_t i = triggers->trigger_list.len; i-- > 0;) {
        struct trigger *trigger = triggers->trigger_list.items[i];
        if (trigger->is_declared && !config_find(&config->triggers, trigger->settings.name))
            drop(triggers, trigger);
    }
    vec_foreach(parameters, &config->triggers)
        declare(triggers, *parameters);
    if (had_any || triggers->trigger_list.len)
        triggers_save(triggers, true);
    trigger_eval_refresh(triggers);
}

void trigger_list_forget_session(struct triggers *triggers, const char *session) {
    size_t before = triggers->trigger_list.len;
    for (size_t i = before; i-- > 0;) {
        struct trigger *trigger = triggers->trigger_list.items[i];
        if (!trigger->is_declared && strcasecmp(trigger->settings.session, session) == 0)
            drop(triggers, trigger);
    }
    if (triggers->trigger_list.len < before)
        triggers_save(triggers, true);
    trigger_eval_refresh(triggers);
}

static int bind_session(struct manager *manager, struct trigger_settings *settings,
                        const struct caller *caller, json_object *warnings, struct error *err) {
    struct session *session = NULL;
    pthread_mutex_lock(&manager->lock);
    int r = manager_find(manager, settings->session[0] ? settings->session : NULL, caller, &session,
                         err);
    int64_t keep_ns = r < 0 ? INT64_MAX : session->settings.keep_ns;
    if (r >= 0)
        memcpy(settings->session, session->settings.name, sizeof(settings->session));
    pthread_mutex_unlock(&manager->lock);
    if (keep_ns < settings->before_ns + settings->after_ns) {
        AUTO_FREE char *warning =
            xasprintf("%s keeps only %s, so a snapshot may lack some of its lead-up",
                      settings->session, human_duration(keep_ns).text);
        json_set_text(warnings, NULL, warning);
    }
    return r;
}

static int choose_name(const struct triggers *triggers, struct trigger_settings *settings,
                       struct error *err) {
    if (settings->name[0])
        return !named(triggers, settings->name)
                   ? 0
                   : error_set(err, ERROR_FAILED,
                               "there is a trigger %s already; choose another name, or delete it "
                               "with `perfctl trigger remove %s`",
                               settings->name, settings->name);
    const char *when = settings->condition.text;
    AUTO_FREE char *words =
        xasprintf("%.36s-%.*s", settings->session + strspn(settings->session, "@"),
                  (int)strcspn(when, " "), when);
    char stem[SESSION_NAME_BYTES];
    session_name_from(words, stem);
    memcpy(settings->name, stem, sizeof(stem));
    for (unsigned number = 2; named(triggers, settings->name); number++)
        snprintf(settings->name, sizeof(settings->name), "%.53s-%u", stem, number);
    return 0;
}

static int check_quota(const struct triggers *triggers, struct principal owner, struct error *err) {
    struct limits limits = manager_limits(triggers->manager);
    struct quota_usage usage = {owner};
    vec_foreach(other, &triggers->trigger_list)
        quota_usage_add(&usage, (*other)->owner, 1);
    return quota_check(&limits, QUOTA_TRIGGERS, &usage, 1, err);
}

/* Takes over the trigger if it succeeds. */
static int add_to_list(struct triggers *triggers, struct trigger **trigger, json_object *reply,
                       struct error *err) {
    struct trigger_settings *settings = &(*trigger)->settings;
    struct caller caller = owner_as_caller((*trigger)->owner);
    json_object *warnings = json_set_array(reply, "warnings");
    struct metric_reading reading;
    int r = bind_session(triggers->manager, settings, &caller, warnings, err);
    if (r >= 0)
        r = check_quota(triggers, (*trigger)->owner, err);
    if (r >= 0)
        r = choose_name(triggers, settings, err);
    if (r >= 0)
        r = trigger_eval_probe(triggers, *trigger, &reading, err);
    if (r == METRIC_STOPPED)
        return error_set(err, ERROR_FAILED, "%s, so nothing could set off a trigger", err->message);
    if (r < 0)
        return r;
    if (r == METRIC_WAITING)
        json_set_text(warnings, NULL, err->message);
    else if (settings->condition.kind == CONDITION_PRESSURE &&
             pressure_is_of_host(&(*trigger)->metric.pressure))
        json_set_text(warnings, NULL,
                      "this is the whole host's pressure, since the session has no unit or cgroup");

    vec_push(&triggers->trigger_list, *trigger);
    triggers_save(triggers, true);
    log_session(LOG_INFO, settings->session, "added the trigger %s (%s)", settings->name,
                settings->condition.text);
    json_set(reply, "trigger", describe(TAKE_PTR(*trigger)));
    trigger_eval_refresh(triggers);
    return 0;
}

int triggers_add(struct triggers *triggers, json_object *parameters, const struct caller *caller,
                 json_object *reply, struct error *err) {
    AUTO(trigger_freep) struct trigger *trigger = xnew(struct trigger, 1);
    trigger->owner = access_owner(caller);
    int r = trigger_settings_parse(parameters, &trigger->settings, err);
    if (r >= 0)
        r = condition_check_length(&trigger->settings.condition, err);
    if (r < 0)
        return r;
    pthread_mutex_lock(&triggers->lock);
    r = add_to_list(triggers, &trigger, reply, err);
    pthread_mutex_unlock(&triggers->lock);
    return r;
}

static int refuse_name(const struct triggers *triggers, const char *name, struct principal viewer,
                       struct error *err) {
    struct suggestion suggestion = {.typed = name};
    vec_foreach(trigger, &triggers->trigger_list) {
        if (owner_may_see(viewer, (*trigger)->owner))
            suggestion_offer(&suggestion, (*trigger)->settings.name);
    }
    error_set(err, ERROR_NOT_FOUND, "there is no trigger %.80s%s", name,
              suggestion.best ? "" : "; `perfctl trigger list` shows them");
    suggestion_append(&suggestion, "", err);
    return -ENOENT;
}

int triggers_remove(struct triggers *triggers, const char *name, const struct caller *caller,
                    json_object *reply, struct error *err) {
    pthread_mutex_lock(&triggers->lock);
    struct trigger *trigger = named(triggers, name);
    int r = 0;
    if (trigger && owner_may_see(access_owner(caller), trigger->owner)) {
        log_session(LOG_INFO, trigger->settings.session, "removed the trigger %s",
                    trigger->settings.name);
        json_set(reply, "trigger", describe(trigger));
        drop(triggers, trigger);
        trigger_eval_refresh(triggers);
        triggers_save(triggers, true);
    } else {
        r = refuse_name(triggers, name, access_owner(caller), err);
    }
    pthread_mutex_unlock(&triggers->lock);
    return r;
}

void triggers_list(struct triggers *triggers, const char *session, const struct caller *caller,
                   json_object *reply) {
    json_object *list = json_set_array(reply, "triggers");
    pthread_mutex_lock(&triggers->lock);
    trigger_eval_round(triggers);
    vec_foreach(trigger, &triggers->trigger_list) {
        if (owner_may_see(access_viewer(caller), (*trigger)->owner) &&
            (!session || strcasecmp(session, (*trigger)->settings.session) == 0))
            json_set(list, NULL, describe(*trigger));
    }
    pthread_mutex_unlock(&triggers->lock);
}
