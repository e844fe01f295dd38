#include "config/config.h"

#include <grp.h>
#include <pwd.h>
#include <strings.h>

#include "base/human.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/typed.h"
#include "config/config_file.h"
#include "config/trigger_settings.h"

#define USUAL_READ_GROUP "perfd-read"

#define MAX_STANDING 64
#define MAX_ITEMS 1024

enum value_type {
    NUMBER,
    SIZE,
    DURATION,
    GROUP,
    SWITCH,
    WORD,
    WORDS,
    USERS,
    EVENTS,
    CHOICE
};

struct key {
    const char *name;
    enum value_type type;
    const char *parameter; /* of Start or Trigger, for their sections' keys */
    /* For the daemon's. */
    size_t offset; /* in struct limits */
    int64_t least;
    const char *otherwise; /* what less than that would do */
};

#define LIMIT(member) .offset = offsetof(struct limits, member)

static const struct key daemon_keys[] = {
    {"max-size", SIZE, LIMIT(total_bytes), SETTINGS_MIN_SIZE_BYTES,
     "delete every session's history"},
    {"max-frequency", NUMBER, LIMIT(frequency_hz), 1, "refuse every session"},
    {"query-memory", SIZE, LIMIT(quota[QUOTA_QUERY_BYTES][QUOTA_USER])},
    {"all-users-query-memory", SIZE, LIMIT(quota[QUOTA_QUERY_BYTES][QUOTA_ALL_USERS])},
    {"user-sessions", NUMBER, LIMIT(quota[QUOTA_SESSIONS][QUOTA_USER])},
    {"all-users-recording", NUMBER, LIMIT(quota[QUOTA_RECORDINGS][QUOTA_ALL_USERS])},
    {"user-ring-memory", SIZE, LIMIT(quota[QUOTA_RING_BYTES][QUOTA_USER])},
    {"all-users-ring-memory", SIZE, LIMIT(quota[QUOTA_RING_BYTES][QUOTA_ALL_USERS])},
    {"user-total-frequency", NUMBER, LIMIT(quota[QUOTA_SAMPLING_HZ][QUOTA_USER])},
    {"all-users-total-frequency", NUMBER, LIMIT(quota[QUOTA_SAMPLING_HZ][QUOTA_ALL_USERS])},
    {"user-off-cpu", CHOICE, LIMIT(user_off_cpu)},
    {"user-count", CHOICE, LIMIT(user_count)},
    {"user-memory", CHOICE, LIMIT(user_memory)},
    {"user-probes", SWITCH, LIMIT(user_probes)},
    {"user-max-size", SIZE, LIMIT(user_bytes), SETTINGS_MIN_SIZE_BYTES,
     "delete the users' history"},
    {"user-max-frequency", NUMBER, LIMIT(user_frequency_hz), 1, "refuse every user's session"},
    {"snapshots", NUMBER, LIMIT(kept.count), 1, "delete every snapshot"},
    {"snapshots-max-size", SIZE, LIMIT(kept.size_bytes), SETTINGS_MIN_SIZE_BYTES,
     "delete every snapshot"},
    {"user-triggers", NUMBER, LIMIT(quota[QUOTA_TRIGGERS][QUOTA_USER])},
    {"user-snapshots", NUMBER, LIMIT(user_kept.count), 1, "delete the users' snapshots"},
    {"user-snapshots-max-size", SIZE, LIMIT(user_kept.size_bytes), SETTINGS_MIN_SIZE_BYTES,
     "delete the users' snapshots"},
    {"admin-group", GROUP, LIMIT(admin_gid)},
    {"read-group", GROUP, LIMIT(read_gid)},
    {"bpf", CHOICE, LIMIT(bpf)},
    {"runtimes", SWITCH, LIMIT(runtimes)},
    {"debuginfod", SWITCH, LIMIT(debuginfod)},
    {},
};

/* And one for each kind of selector. */
static const struct key session_keys[] = {
    {"enabled", SWITCH, "enabled"}, /* which end_section() takes out again */
    {"frequency", NUMBER, "frequency_hz"},
    {"event", EVENTS, "events"},
    {"count", EVENTS, "count"},
    {"off-cpu", SWITCH, "off_cpu"},
    {"memory", SWITCH, "memory"},
    {"heap", SWITCH, "heap"},
    {"max-slowdown", NUMBER, "max_slowdown_percent"},
    {"stacks", WORD, "stacks"},
    {"stack-size", SIZE, "stack_size_bytes"},
    {"keep", DURATION, "keep_ns"},
    {"keep-samples", DURATION, "keep_samples_ns"},
    {"keep-minutes", DURATION, "keep_minutes_ns"},
    {"max-size", SIZE, "max_size_bytes"},
    {},
};

static const struct key trigger_keys[] = {
    {"session", WORD, "session"},
    {"when", WORD, "when"},
    {"before", DURATION, "before_ns"},
    {"after", DURATION, "after_ns"},
    {"cooldown", DURATION, "cooldown_ns"},
    {"cool-down", DURATION, "cooldown_ns"},
    {},
};

struct parser {
    struct config *config;
    const char *path;
    struct config_file file;
    struct error *err;
    int section_line;                /* 0 before the first */
    const struct section_kind *kind; /* NULL in [daemon] */
    json_object *section;
};

void config_free(struct config *config) {
    vec_foreach(parameters, &config->standing)
        json_object_put(*parameters);
    vec_free(&config->standing);
    vec_foreach(parameters, &config->triggers)
        json_object_put(*parameters);
    vec_free(&config->triggers);
    vec_free(&config->event_lines);
}

json_object *config_find(const section_list *sections, const char *name) {
    vec_foreach(parameters, sections) {
        if (strcasecmp(json_get_text(*parameters, "name", ""), name) == 0)
            return *parameters;
    }
    return NULL;
}

/* 1, 0, or -1 for text that is neither. */
static int read_switch(const char *text) {
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return (int)i % 2;
    return -1;
}

static int read_number(enum value_type type, const char *text, int64_t *ret, struct error *err) {
    uint64_t number;
    if (type == SIZE || type == DURATION)
        return (type == SIZE ? size_parse : duration_parse)(text, ret, err);
    if (text_to_u64(text, 10, UINT32_MAX - 1, &number) >= 0) {
        *ret = (int64_t)number;
        return 0;
    }
    char scratch[65536];
    struct group group, *found_group = NULL;
    struct passwd user, *found_user = NULL;
    if (type == GROUP)
        getgrnam_r(text, &group, scratch, sizeof(scratch), &found_group);
    if (type == USERS)
        getpwnam_r(text, &user, scratch, sizeof(scratch), &found_user);
    if (!found_group && !found_user)
        return error_set(err, ERROR_INVALID, "\"%.80s\" is not a %s", text,
                         type == GROUP   ? "group"
                         : type == USERS ? "user"
                                         : "whole number");
    *ret = found_group ? group.gr_gid : user.pw_uid;
    return 0;
}

/* Other formats' ways to write a list would make one name of it, which matches nothing. */
static int check_name(const char *name, struct error *err) {
    bool is_array = name[0] == '[' && strpbrk(name, ",\"'") && strchr(name, '\0')[-1] == ']';
    if (!is_array && !strchr(name, ';'))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "%.80s would be one name; write a list as a, b, without %s", name,
                     is_array ? "brackets" : "semicolons");
}

static int add_items(const struct parser *parser, json_object *list, const struct key *key,
                     const char *text) {
    AUTO(typed_list_free) struct typed_list items = {};
    enum list_style style = key->type == EVENTS  ? LIST_OF_EVENTS
                            : key->type == USERS ? LIST_OF_WORDS
                                                 : LIST_OF_NAMES;
    if (typed_list_parse(text, style, &items, parser->err) < 0)
        return -EINVAL;
    if (items.all.len == 0)
        return error_set(parser->err, ERROR_INVALID, "the list of %s is empty", key->name);
    vec_foreach(item, &items.all) {
        int64_t uid = 0;
        if (key->type == USERS && read_number(USERS, *item, &uid, parser->err) < 0)
            return -EINVAL;
        if (key->type == WORDS && check_name(*item, parser->err) < 0)
            return -EINVAL;
        json_set(list, NULL, key->type == USERS ? json_object_new_int64(uid) : json_text(*item));
    }
    if (key->type == WORDS && items.all.len == 1 && streq(text, items.all.items[0]) &&
        strchr(text, ' '))
        log_warning("%s:%d: \"%.80s\" is taken as one name; put commas between names, or quotes "
                    "around one with a space",
                    parser->path, parser->file.line, text);
    return 0;
}

static int set_parameter(const struct parser *parser, json_object *parameters,
                         const struct key *key, const char *value) {
    struct error *err = parser->err;
    AUTO_FREE char *copy = xstrdup(value);
    const char *text = typed_unquote(copy);
    int64_t number = 0;
    int on = read_switch(text);
    if (key->type == SWITCH) {
        json_set_bool(parameters, key->parameter, on == 1);
        return on < 0 ? error_set(err, ERROR_INVALID, "%s is yes or no", key->name) : 0;
    }
    if (key->type == WORD) {
        if (streq(key->name, "when") && json_get(parameters, key->parameter))
            return error_set(err, ERROR_INVALID, "a trigger has one condition; declare another");
        json_set_text(parameters, key->parameter, text);
        return 0;
    }
    if (key->type < WORD) {
        int r = read_number(key->type, text, &number, err);
        json_set_int(parameters, key->parameter, number);
        return r;
    }
    /* "count = yes" stands for the usual events. */
    bool is_switch = streq(key->name, "count") && on >= 0;
    if (is_switch && !on)
        return 0;
    json_object *list =
        json_get(parameters, key->parameter) ?: json_set_array(parameters, key->parameter);
    return is_switch ? 0 : add_items(parser, list, key, value);
}

static int set_limit(void *member, const struct key *key, const char *text, struct error *err) {
    if (key->type == SWITCH) {
        int on = read_switch(text);
        *(bool *)member = on == 1;
        return on < 0 ? error_set(err, ERROR_INVALID, "%s is yes or no", key->name) : 0;
    }
    if (key->type == CHOICE) {
        int on = read_switch(text);
        *(enum choice *)member = on < 0 ? CHOICE_AUTO : on ? CHOICE_YES : CHOICE_NO;
        return on < 0 && strcasecmp(text, "auto") != 0
                   ? error_set(err, ERROR_INVALID, "%s is yes, no or auto", key->name)
                   : 0;
    }
    int64_t *number = member;
    int r = read_number(key->type, text, number, err);
    if (r < 0 || *number >= key->least)
        return r;
    struct human (*format)(int64_t) = key->type == SIZE ? human_size : human_count;
    return error_set(err, ERROR_INVALID,
                     "a %s of %s would %s; the least is %s. For no limit, give a large one",
                     key->name, format(*number).text, key->otherwise, format(key->least).text);
}

/* The key without a name follows the last. */
static struct key key_at(const struct key *keys, size_t index) {
    size_t selectors = 0;
    while (keys == session_keys && selector_names_at(selectors))
        selectors++;
    if (index >= selectors)
        return keys[index - selectors];
    const struct selector_names *selector = selector_names_at(index);
    enum value_type list = selector->type == json_type_int ? USERS : WORDS;
    return (struct key){selector->setting, selector->type == json_type_boolean ? SWITCH : list,
                        selector->parameter};
}

static int find_key(const struct key *keys, char *name, struct key *ret, struct error *err) {
    struct suggestion suggestion = {.typed = name};
    for (char *at = name; (at = strpbrk(at, "_ "));)
        *at = '-';
    struct key key;
    for (size_t i = 0; (key = key_at(keys, i)).name; i++) {
        if (strcasecmp(name, key.name) == 0) {
            *ret = key;
            return 0;
        }
        suggestion_offer(&suggestion, key.name);
    }
    error_set(err, ERROR_INVALID, "this section has no setting \"%.80s\"", name);
    suggestion_append(&suggestion, "", err);
    return -EINVAL;
}

/* Whether a Start would accept them. A target may still come on a later line. */
static int check_session(json_object *parameters, bool finished, struct error *err) {
    AUTO_JSON json_object *copy = NULL;
    json_object_deep_copy(parameters, &copy, NULL);
    if (!finished)
        json_set_bool(copy, "all", true);
    AUTO(settings_free) struct settings settings = {};
    int r = settings_parse(copy, &settings, err);
    if (r >= 0 || !finished || !streq(err->parameter, "pids"))
        return r;
    AUTO(buffer_free) struct buffer list = {};
    for (size_t i = 0; selector_names_at(i); i++)
        buffer_printf(&list, "%s%s", i ? ", " : "", selector_names_at(i)->setting);
    return error_set(err, ERROR_INVALID, "say what the session records, with any of %s",
                     buffer_text(&list));
}

/* Likewise for a Trigger, as far as can be told without its session. */
static int check_trigger(json_object *parameters, bool finished, struct error *err) {
    if (finished && (!json_get(parameters, "session") || !json_get(parameters, "when")))
        return error_set(err, ERROR_INVALID, "a trigger needs session = NAME and when = CONDITION");
    AUTO_JSON json_object *copy = NULL;
    json_object_deep_copy(parameters, &copy, NULL);
    if (!json_get(copy, "when"))
        json_set_text(copy, "when", "signal");
    struct trigger_settings settings;
    int r = trigger_settings_parse(copy, &settings, err);
    return r < 0 ? r : condition_check_length(&settings.condition, err);
}

/* The sections that have a name. */
static const struct section_kind {
    const char *word;
    const struct key *keys;
    int (*check)(json_object *parameters, bool finished, struct error *err);
    size_t offset, most; /* of its list in struct config */
} section_kinds[] = {
    {"session", session_keys, check_session, offsetof(struct config, standing), MAX_STANDING},
    {"trigger", trigger_keys, check_trigger, offsetof(struct config, triggers), MAX_TRIGGERS},
};

static void forget_last_session(struct config *config) {
    json_object *section = config->standing.items[--config->standing.len];
    while (config->event_lines.len && vec_last(&config->event_lines)->section == section)
        config->event_lines.len--;
    json_object_put(section);
}

static int end_section(struct parser *parser) {
    const struct section_kind *kind = TAKE_PTR(parser->kind);
    if (!kind)
        return 0;
    if (!json_get_bool(parser->section, "enabled", true)) {
        forget_last_session(parser->config);
        return 0;
    }
    json_object_object_del(parser->section, "enabled");
    int r = kind->check(parser->section, true, parser->err);
    if (r < 0)
        parser->file.line = parser->section_line;
    return r;
}

static int begin_named(struct parser *parser, const struct section_kind *kind, const char *name) {
    section_list *list = (section_list *)((char *)parser->config + kind->offset);
    if (config_find(list, name))
        return error_set(parser->err, ERROR_INVALID, "the %s %s is declared twice", kind->word,
                         name);
    if (list->len == kind->most)
        return error_set(parser->err, ERROR_LIMIT, "at most %zu %ss can be declared", kind->most,
                         kind->word);
    parser->kind = kind;
    parser->section = *vec_push(list, json_object_new_object());
    json_set_text(parser->section, "name", name);
    return kind->check(parser->section, false, parser->err);
}

static int begin_section(struct parser *parser, char *title) {
    if (end_section(parser) < 0)
        return -EINVAL;
    parser->section_line = parser->file.line;
    if (strcasecmp(title, "daemon") == 0)
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(section_kinds); i++) {
        size_t length = strlen(section_kinds[i].word);
        if (strncasecmp(title, section_kinds[i].word, length) == 0 && title[length] == ' ')
            return begin_named(parser, &section_kinds[i], typed_unquote(title + length));
    }
    return error_set(parser->err, ERROR_INVALID,
                     "a section is [daemon], [session NAME] or [trigger NAME]");
}

static int take_setting(struct parser *parser, char *name, char *text) {
    const struct section_kind *kind = parser->kind;
    struct key key = {};
    if (!parser->section_line)
        return error_set(parser->err, ERROR_INVALID,
                         "put [daemon], [session NAME] or [trigger NAME] above this");
    int r = find_key(kind ? kind->keys : daemon_keys, name, &key, parser->err);
    if (r < 0)
        return r;
    if (!kind)
        return set_limit((char *)&parser->config->limits + key.offset, &key, typed_unquote(text),
                         parser->err);
    r = set_parameter(parser, parser->section, &key, text);
    if (r < 0)
        return r;
    size_t items = json_length(json_get(parser->section, key.parameter));
    if (items > MAX_ITEMS)
        return error_set(parser->err, ERROR_LIMIT, "a list has at most %d items", MAX_ITEMS);
    if (key.type == EVENTS || streq(key.name, "when"))
        vec_push(&parser->config->event_lines,
                 {parser->file.line, parser->section, key.parameter, items});
    return kind->check(parser->section, false, parser->err);
}

/* A trigger may name a session that is started later by hand, so that is only warned of. */
static int check_sessions_of_triggers(const struct config *config, const char *path,
                                      struct error *err) {
    vec_foreach(parameters, &config->triggers) {
        struct trigger_settings trigger;
        trigger_settings_parse(*parameters, &trigger, err);
        const json_object *session = config_find(&config->standing, trigger.session);
        if (session && trigger.condition.kind == CONDITION_COUNTER && !json_get(session, "count"))
            return error_set(err, ERROR_INVALID,
                             "%s: the trigger %s needs \"count = %s\" in [session %s]", path,
                             trigger.name, trigger.condition.subject, trigger.session);
        if (json_get_int(session, "keep_ns", INT64_MAX) < trigger.before_ns + trigger.after_ns)
            log_warning("%s: [session %s] keeps less than the trigger %s asks for", path,
                        trigger.session, trigger.name);
        if (session)
            continue;
        struct suggestion suggestion = {.typed = trigger.session};
        vec_foreach(declared, &config->standing)
            suggestion_offer(&suggestion, json_get_text(*declared, "name", ""));
        error_set(err, ERROR_INVALID,
                  "the trigger %s waits for the session '%s', which is not "
                  "declared",
                  trigger.name, trigger.session);
        suggestion_append(&suggestion, "", err);
        log_warning("%s: %s", path, err->message);
    }
    return 0;
}

static int check_frequencies(const struct config *config, const char *path, struct error *err) {
    vec_foreach(parameters, &config->standing) {
        AUTO(settings_free) struct settings settings = {};
        settings_parse(*parameters, &settings, err);
        if (settings.sampling.frequency_hz > config->limits.frequency_hz)
            return error_set(err, ERROR_INVALID,
                             "%s: [session %s] samples at %" PRIu32
                             " Hz, which is over max-frequency; give it a lower frequency",
                             path, settings.name, settings.sampling.frequency_hz);
    }
    return 0;
}

void config_init(struct config *config) {
    *config = (struct config){.limits = limits_default()};
    config->limits.frequency_hz = SETTINGS_MAX_HZ;
    read_number(GROUP, USUAL_READ_GROUP, &config->limits.read_gid, NULL); /* if there is one */
}

int config_read(struct config *config, const char *path, struct error *err) {
    struct parser parser = {config, path, .err = err};
    struct config_entry entry;
    int r = config_file_open(&parser.file, path, err);
    while (r >= 0 && (r = config_file_next(&parser.file, &entry, err)) > 0)
        r = entry.title ? begin_section(&parser, entry.title)
                        : take_setting(&parser, entry.name, entry.value);
    if (r >= 0)
        r = end_section(&parser);
    if (r < 0 && parser.file.line)
        error_set(err, ERROR_INVALID, "%s:%d: %s", path, parser.file.line, err->message);
    config_file_free(&parser.file);
    /* A query-memory of 0 lifts the limit, and administrators' queries have the same one. */
    int64_t *query_bytes = config->limits.quota[QUOTA_QUERY_BYTES];
    query_bytes[QUOTA_ADMINS] = query_bytes[QUOTA_USER] = query_bytes[QUOTA_USER] ?: INT64_MAX;
    if (r >= 0)
        r = check_frequencies(config, path, err);
    return r < 0 ? r : check_sessions_of_triggers(config, path, err);
}
