#include "base/suggest.h"
#include "commands/trigger_show.h"
#include "lib/ask.h"
#include "lib/destination.h"

static const struct option_row add_rows[] = {
    {"when", 0, OPTION_TEXT, "CONDITION", "when", "what to wait for, in quotes"},
    {"before", 0, OPTION_DURATION, "DURATION", "before_ns",
     "how much to keep of the time before it fires (2m)"},
    {"after", 0, OPTION_DURATION, "DURATION", "after_ns", "and of the time after (30s)",
     .may_be_zero = true},
    {"cooldown", 0, OPTION_DURATION, "DURATION", "cooldown_ns",
     "the least time between two firings (10m)"},
    {"name", 0, OPTION_TEXT, "NAME", "name", "the trigger's name; the default is like web-cpu"},
    {},
};

static const struct option_group add_options = {
    "Adding", add_rows,
    "A CONDITION is like 'cpu > 200% for 5s' (100% is one core), 'page-faults > 10k/s' (of an "
    "event that the session counts), 'psi.memory > 10%' (also psi.cpu and psi.io, some or full), "
    "'memory > 2GiB' or 'memory > 10MiB/min' (a size or its growth), 'oom' (an OOM kill), "
    "'signal SEGV, ABRT' (a process is killed by one; 'signal' alone is any), or 'stall' (explain "
    "finds one; also its other kinds, and 'finding' is any)."};

static const struct option_row fetch_rows[] = {
    {"output", 'o', OPTION_TEXT, "FILE",
     .help = "where to save it, to be read with -i; - is standard output"},
    {},
};

static const struct option_group fetch_options = {"Fetching", fetch_rows};

/* Under the name `key`, if there is an operand. */
static int ask_with(struct invocation *invocation, const char *method, const char *key,
                    const char *operand, struct error *err) {
    if (operand)
        json_set_text(invocation->parameters, key, operand);
    return ask_method(invocation, method, invocation->parameters, &invocation->reply, err);
}

static int run_add(struct invocation *invocation, const char *session, struct error *err) {
    if (!json_get(invocation->parameters, "when"))
        return error_set(err, ERROR_INVALID,
                         "a trigger needs a condition, as in --when 'cpu > 200%% for 5s'");
    return ask_with(invocation, "Trigger", "session", session, err);
}

static int run_list(struct invocation *invocation, const char *session, struct error *err) {
    return ask_with(invocation, "Triggers", "session", session, err);
}

static int run_remove(struct invocation *invocation, const char *name, struct error *err) {
    if (!name)
        return error_set(err, ERROR_INVALID,
                         "remove needs the trigger's name; see 'perfctl trigger list'");
    return ask_with(invocation, "RemoveTrigger", "name", name, err);
}

static int run_snapshots(struct invocation *invocation, const char *session, struct error *err) {
    return ask_with(invocation, "KeptSnapshots", "session", session, err);
}

static int set_id(struct invocation *invocation, const char *text, struct error *err) {
    static const struct option_row id = {"id", 0, OPTION_NUMBER, .min = 1, .max = INT64_MAX};
    if (!text || option_store(&id, text, invocation->parameters, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "give the snapshot's number; see 'perfctl trigger snapshots'");
    return 0;
}

static int ask_for_file(struct invocation *invocation, const struct observer *observer,
                        struct error *err) {
    return ask_observed(invocation, "FetchSnapshot", invocation->parameters, observer,
                        &invocation->reply, err);
}

static int run_fetch(struct invocation *invocation, const char *id, struct error *err) {
    const char *path = json_get_text(invocation->settings, "output", NULL);
    if (id && set_id(invocation, id, err) < 0)
        return -EINVAL;
    if (!path)
        return error_set(err, ERROR_INVALID, "fetch needs a file, as in -o incident.perfd");
    int r = destination_check_snapshot_name(path, err);
    if (r < 0)
        return r;
    invocation->writes_binary = true;
    r = ask_export(invocation, path, err);
    if (streq(path, "-"))
        json_object_put(TAKE_PTR(invocation->reply));
    return r;
}

static int run_delete(struct invocation *invocation, const char *id, struct error *err) {
    int r = set_id(invocation, id, err);
    return r < 0 ? r : ask_with(invocation, "DeleteSnapshot", NULL, NULL, err);
}

enum {
    ADD,
    LIST,
    REMOVE,
    SNAPSHOTS,
    FETCH,
    DELETE
};

static const struct action actions[] = {
    [ADD] = {"add", NULL, "[SESSION]", "add a trigger; with --when, this word may be left out",
             run_add, triggers_show_added},
    [LIST] = {"list", "ls", "[SESSION]", "list the triggers, which is the default", run_list,
              triggers_show_list},
    [REMOVE] = {"remove", "rm", "TRIGGER", "remove a trigger; its snapshots stay", run_remove,
                triggers_show_removed},
    [SNAPSHOTS] = {"snapshots", NULL, "[SESSION]", "list the snapshots that triggers have kept",
                   run_snapshots, triggers_show_snapshots},
    [FETCH] = {"fetch", NULL, "[SNAPSHOT]", "save one in a file, by its number, or else the newest",
               run_fetch, triggers_show_fetched},
    [DELETE] = {"delete", NULL, "SNAPSHOT", "delete a snapshot, by its number", run_delete,
                triggers_show_deleted},
    {},
};

/* With --when, a lone operand is a session, even one called list. NULL if the word is no action. */
static const struct action *choose(const struct invocation *invocation, const char **ret_operand) {
    const char *const *words = invocation->operands.items;
    size_t count = invocation->operands.len;
    bool adds = json_get(invocation->parameters, "when");
    const struct action *named = count ? command_action(invocation->command, words[0]) : NULL;
    if (count == 2 || (named && (!adds || named == &actions[ADD]))) {
        *ret_operand = count == 2 ? words[1] : NULL;
        return named;
    }
    *ret_operand = count ? words[0] : NULL;
    if (json_object_object_length(invocation->parameters) > 0)
        return &actions[ADD];
    return count ? NULL : &actions[LIST];
}

static int refuse_action(const char *word, struct error *err) {
    struct suggestion suggestion = {.typed = word};
    for (const struct action *action = actions; action->name; action++)
        suggestion_offer(&suggestion, action->name);
    error_set(err, ERROR_INVALID, "'%.80s' is not list, remove, snapshots, fetch or delete%s", word,
              suggestion.best ? "" : "; to add a trigger, give SESSION --when 'CONDITION'");
    suggestion_append(&suggestion, "", err);
    return -EINVAL;
}

static int run(struct invocation *invocation, struct error *err) {
    const char *operand = NULL;
    const struct action *action = choose(invocation, &operand);
    if (!action)
        return refuse_action(invocation->operands.items[0], err);
    for (const struct option_row *row = add_rows; row->name && action != &actions[ADD]; row++)
        if (json_get(invocation->parameters, row->parameter))
            return error_set(err, ERROR_INVALID, "--%s is for adding a trigger, not for %s",
                             row->name, action->name);
    if (json_get(invocation->settings, "output") && action != &actions[FETCH])
        return error_set(err, ERROR_INVALID, "-o is for 'perfctl trigger fetch'");
    return action->run(invocation, operand, err);
}

static void show(struct invocation *invocation, const json_object *reply) {
    const char *operand = NULL;
    choose(invocation, &operand)->show(invocation, reply);
}

const struct command trigger_command = {
    .name = "trigger",
    .alias = "triggers",
    .operands = "[ACTION] [OPERAND]",
    .summary = "Have a snapshot kept whenever a condition comes true",
    .actions = actions,
    .groups = {&add_options, &fetch_options},
    .examples =
        {
            {"web --when 'cpu > 200% for 5s' --before 2m --after 30s",
             "Keep the time around each spell in which web uses over two cores."},
            {"web --when 'signal SEGV, ABRT, KILL'", "Keep what led up to a crash."},
            {"snapshots", "See what has been kept, and why."},
            {"fetch 3 -o incident.perfd", "Save one, for perfctl report -i incident.perfd."},
        },
    .max_operands = 2,
    .ask = ask_for_file,
    .run = run,
    .show = show,
};
