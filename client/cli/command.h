/* A command is one file in commands/ and one row in command_table. Its `run` gets a reply, and its
 * `show` prints it for people; under --json the reply is printed instead. */
#pragma once

#include "parse/option.h"
#include "query/observer.h"
#include "show/screen.h"

#define COMMAND_MAX_GROUPS 6
#define COMMAND_MAX_EXAMPLES 5

struct placed_input {
    const char *path;
    size_t operands_before;
};

/* One run of the program. */
struct invocation {
    const struct command *command; /* NULL if none was named */
    char *const *argv;
    VEC(const char *) operands;
    VEC(struct placed_input) inputs; /* each -i, for a command with an `ask` */
    char *const *program;            /* the command to run, with its arguments; or NULL */
    json_object *parameters;         /* of the request */
    json_object *settings;           /* the other options, by their long names */
    struct screen out, diagnostics;

    struct client *client; /* connected on first use */
    struct source *source; /* what -i opened */
    bool writes_binary;    /* so a terminal is no place for its export */
    json_object *reply;
    int program_status; /* unless 0, it is the exit status */
};

/* One of several things that a command does, chosen by its first operand. */
struct action {
    const char *name, *alias;
    const char *operand; /* as in the usage line */
    const char *summary;
    int (*run)(struct invocation *invocation, const char *operand, struct error *err);
    void (*show)(struct invocation *invocation, const json_object *reply);
};

struct command {
    const char *name, *alias;
    const char *operands; /* as in the usage line */
    const char *summary;
    const struct action *actions; /* NULL, or ending with a row of zeroes */
    const struct option_group *groups[COMMAND_MAX_GROUPS]; /* besides general_options */
    struct {
        const char *arguments, *purpose;
    } examples[COMMAND_MAX_EXAMPLES];

    size_t max_operands;
    bool repeats; /* it runs for each operand in turn, as if that were the only one */
    enum {
        PROGRAM_NONE,
        PROGRAM_AFTER_DASHES,
        PROGRAM_FROM_FIRST_OPERAND
    } program;
    const char *method;
    /* For a query that is not about one window of one recording: finds its own, and asks. */
    int (*ask)(struct invocation *invocation, const struct observer *observer, struct error *err);
    int (*run)(struct invocation *invocation, struct error *err);
    void (*show)(struct invocation *invocation, const json_object *reply);
};

/* In the order of --help, and ending with NULL. */
extern const struct command *const command_table[];

/* In any letter case. A failure suggests the nearest name. */
int command_find(const char *name, const struct command **ret, struct error *err);

/* In any letter case; NULL if the word is none of the command's. */
const struct action *command_action(const struct command *command, const char *word);

/* Group `index` of a command, general_options last; then NULL. `command` may be NULL. */
const struct option_group *command_group(const struct command *command, size_t index);

/* The option of `command` that sets `parameter`, or NULL. */
const struct option_row *command_option_for(const struct command *command, const char *parameter);

/* For the commands that can show memory in place of samples. */
#define HOLDING_OPTION_ROWS                                                                        \
    {                                                                                              \
        "memory",    0,                                                                            \
        OPTION_FLAG, NULL,                                                                         \
        "memory",    "show the memory that was first touched in the window and is still held"},    \
    {                                                                                              \
        "heap", 0, OPTION_FLAG, NULL, "heap",                                                      \
            "show what was allocated in the window and not freed"                                  \
    }

extern const struct option_group general_options, source_options, window_options, filter_options,
    target_options, rule_options, unfiltered_rule_options, start_options, source_text_options;

/* The groups of every command that asks about a recording. */
#define QUERY_GROUPS &source_options, &window_options, &filter_options

extern const struct command annotate_command, attach_command, call_command, diff_command,
    doctor_command, events_command, explain_command, export_command, flame_command, help_command,
    list_command, metrics_command, push_command, mark_command, marks_command, remove_command,
    report_command, run_command, stat_command, snapshot_command, status_command, stop_command,
    threads_command, top_command, timeline_command, trigger_command, watch_command, web_command;
