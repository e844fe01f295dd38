#include "lib/complete.h"

#include "base/text.h"
#include "lib/ask.h"
#include "lib/running.h"
#include "protocol/address.h"

/* A daemon that hangs must not hang the shell. */
#define PATIENCE_S 3

/* What the words before the last one have said. */
struct line {
    struct invocation *invocation;
    const struct option_row *pending; /* whose value comes next */
    size_t operands;
    const struct action *action;
    bool after_dashes;
    size_t program; /* the number of its first word, or 0 */
    const char *typed;
    size_t kept_bytes; /* of `typed`: the earlier items of a list */
};

static void say(const struct line *line, const char *kind) {
    screen_line(&line->invocation->out, STYLE_PLAIN, "%s", kind);
}

static void offer(const struct line *line, const char *word, const char *description) {
    struct screen *out = &line->invocation->out;
    if (!after_prefix(word, line->typed + line->kept_bytes))
        return;
    screen_print(out, STYLE_PLAIN, "%.*s%s", (int)line->kept_bytes, line->typed, word);
    if (description) {
        buffer_put_u8(&out->pending, '\t');
        screen_print(out, STYLE_PLAIN, "%s", description);
    }
    screen_newline(out);
}

static bool is_spelt(const struct option_row *row, const char *word) {
    const char *name = after_prefix(word, "--");
    if (!name)
        return row->letter && word[1] == row->letter && !word[2];
    const char *rest = after_prefix(name, row->name);
    return rest && (!*rest || *rest == '=');
}

static const struct option_row *option_of(const struct command *command, const char *word) {
    const struct option_group *group;
    for (size_t i = 0; (group = command_group(command, i)); i++)
        for (const struct option_row *row = group->rows; row->name; row++)
            if (is_spelt(row, word))
                return row;
    return NULL;
}

/* Before the command is named, an option may be any command's. */
static const struct option_row *find_option(const struct command *command, const char *word) {
    const struct option_row *row = option_of(command, word);
    for (const struct command *const *other = command_table; !command && !row && *other; other++)
        row = option_of(*other, word);
    return row;
}

static void read_value(struct line *line, const struct option_row *row, const char *text) {
    if (streq(row->name, "socket"))
        option_store(row, text, line->invocation->settings, NULL);
}

static void read_option(struct line *line, const char *word) {
    const struct option_row *row = find_option(line->invocation->command, word);
    const char *equals = strchr(word, '=');
    if (row && equals)
        read_value(line, row, equals + 1);
    else if (row && row->type != OPTION_FLAG && !row->implied)
        line->pending = row;
}

static bool starts_program(const struct line *line) {
    const struct command *command = line->invocation->command;
    return command && (command->program == PROGRAM_FROM_FIRST_OPERAND ||
                       (command->program && line->after_dashes));
}

static void read_word(struct line *line, const char *word, size_t number) {
    struct error ignored;
    if (line->pending)
        read_value(line, TAKE_PTR(line->pending), word);
    else if (!line->after_dashes && streq(word, "--"))
        line->after_dashes = true;
    else if (!line->after_dashes && word[0] == '-')
        read_option(line, word);
    else if (!line->invocation->command)
        command_find(word, &line->invocation->command, &ignored);
    else if (starts_program(line))
        line->program = number;
    else if (line->operands++ == 0)
        line->action = command_action(line->invocation->command, word);
}

static void offer_commands(const struct line *line) {
    for (const struct command *const *row = command_table; *row; row++)
        offer(line, (*row)->name, (*row)->summary);
}

static void offer_options(const struct line *line) {
    const struct option_group *group;
    for (size_t i = 0; (group = command_group(line->invocation->command, i)); i++)
        for (const struct option_row *row = group->rows; row->name; row++) {
            AUTO_FREE char *word = xasprintf("--%s", row->name);
            offer(line, word, row->help);
        }
}

/* One member of each item in one array of a method's reply. */
static void offer_from_daemon(const struct line *line, const char *method, const char *array,
                              const char *member, const char *description) {
    AUTO_JSON json_object *reply = NULL;
    struct error ignored;
    alarm(PATIENCE_S);
    ask_method(line->invocation, method, NULL, &reply, &ignored);
    const json_object *items = json_get(reply, array);
    for (size_t i = 0; i < json_length(items); i++)
        offer(line, json_object_get_string(json_get(json_at(items, i), member)) ?: "",
              json_get_text(json_at(items, i), description, NULL));
}

static void offer_services(const struct line *line) {
    AUTO_JSON json_object *names = json_object_new_array();
    running_add_services("/proc", names);
    for (size_t i = 0; i < json_length(names); i++)
        offer(line, json_object_get_string(json_at(names, i)), "service");
}

/* Whether the command is a query, and the session that answers for services is there. */
static bool takes_services(const struct line *line) {
    AUTO_JSON json_object *which = json_object_new_object();
    AUTO_JSON json_object *reply = NULL;
    json_set_text(which, "session", HOST_SESSION);
    return line->invocation->command && command_option_for(line->invocation->command, "services") &&
           ask_method(line->invocation, "Describe", which, &reply, &(struct error){}) >= 0;
}

static void complete_by_name(const struct line *line, const char *name) {
    static const char *const kinds[][2] = {
        {"FILE", "files"},  {"PATH", "files"}, {"DIR", "directories"},
        {"USERS", "users"}, {"PID", "pids"},   {"PIDS", "pids"},
    };
    AUTO_FREE char *noun = xstrdup(name + strspn(name, "["));
    noun[strcspn(noun, "[] .")] = '\0';
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (streq(noun, kinds[i][0])) {
            say(line, kinds[i][1]);
            return;
        }
    say(line, "words");
    if (streq(noun, "COMMAND"))
        offer_commands(line);
    else if (streq(noun, "EVENTS"))
        offer_from_daemon(line, "Events", "events", "name", "kind");
    else if (streq(noun, "TRIGGER"))
        offer_from_daemon(line, "Triggers", "triggers", "name", "when");
    else if (streq(noun, "SNAPSHOT"))
        offer_from_daemon(line, "KeptSnapshots", "snapshots", "id", "cause");
    else if (streq(noun, "FUNCTION") && line->operands == 0)
        return;
    else if (strstr(name, "SESSION"))
        offer_from_daemon(line, "List", "sessions", "name", "target");
    if (streq(noun, "UNITS") || (strstr(name, "SESSION") && takes_services(line)))
        offer_services(line);
}

static void complete_value(struct line *line, const struct option_row *row) {
    const char *comma = strrchr(line->typed, ',');
    if (comma && row->type >= OPTION_TEXTS)
        line->kept_bytes = (size_t)(comma + 1 - line->typed);
    complete_by_name(line, row->value_name ?: "");
    for (const char *const *choice = row->choices; choice && *choice; choice++)
        offer(line, *choice, NULL);
    for (size_t i = 0; row->name_at && row->name_at(i); i++)
        offer(line, row->name_at(i), NULL);
}

static void complete_action(const struct line *line, const struct action *actions) {
    if (line->operands > 0) {
        complete_by_name(line, line->action && line->operands == 1 ? line->action->operand : "");
        return;
    }
    complete_by_name(line, actions->operand);
    for (const struct action *action = actions; action->name; action++)
        offer(line, action->name, action->summary);
}

void complete(struct invocation *invocation, char *const *words, size_t count) {
    struct line line = {invocation, .typed = words[count - 1]};
    for (size_t i = 0; i + 1 < count && !line.program; i++)
        read_word(&line, words[i], i + 1);

    const struct command *command = invocation->command;
    bool is_option = !line.pending && !line.after_dashes && line.typed[0] == '-';
    const char *equals = strchr(line.typed, '=');
    if (is_option && equals && (line.pending = find_option(command, line.typed)))
        line.typed = equals + 1;

    if (line.program || (!line.pending && !is_option && starts_program(&line))) {
        screen_line(&invocation->out, STYLE_PLAIN, "program %zu", line.program ?: count);
    } else if (line.pending) {
        complete_value(&line, line.pending);
    } else if (is_option) {
        say(&line, "words");
        offer_options(&line);
    } else if (!command) {
        complete_by_name(&line, "COMMAND");
    } else if (command->actions) {
        complete_action(&line, command->actions);
    } else {
        complete_by_name(&line, line.operands < command->max_operands ? command->operands : "");
    }
}
