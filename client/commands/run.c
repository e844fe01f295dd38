#include "lib/ask.h"
#include "lib/launch.h"
#include "show/profile.h"
#include "show/session.h"

static const struct option_row rows[] = {
    {"no-children", 0, OPTION_FLAG, .help = "leave out the processes that the command starts"},
    {},
};

static const struct option_group options = {
    "Run", rows,
    "The snapshot goes to standard error, and the exit status is the command's: 126 if it cannot "
    "run, and 127 if it is not found."};

static int run(struct invocation *invocation, struct error *err) {
    if (!invocation->program)
        return error_set(err, ERROR_INVALID, "run needs a command: perfctl run -- COMMAND...");
    /* Standard output is the command's. */
    bool has_full_names = invocation->out.has_full_names;
    invocation->out = screen_open(STDERR_FILENO);
    invocation->out.has_full_names = has_full_names;

    struct launch launch = LAUNCH_NONE;
    int r = launch_begin(&launch, invocation, invocation->parameters, err);
    AUTO_JSON json_object *which = json_object_get(launch.which);
    launch_end(&launch, invocation);
    AUTO_JSON json_object *stopped = NULL;
    if (r >= 0)
        r = ask_method(invocation, "Stop", which, &stopped, err);
    return r < 0 ? r : ask_method(invocation, "Snapshot", which, &invocation->reply, err);
}

static void show(struct invocation *invocation, const json_object *reply) {
    AUTO_JSON json_object *session = json_object_new_object();
    json_set_text(session, "name", json_get_text(reply, "session", ""));
    AUTO_FREE char *name = session_quoted_name(session);
    snapshot_command.show(invocation, reply);
    screen_field(&invocation->out, "Next", LABEL_COLUMNS, STYLE_PLAIN,
                 "perfctl report %s -g; to delete it: perfctl remove %s", name, name);
}

const struct command run_command = {
    .name = "run",
    .operands = "[--] COMMAND...",
    .summary = "Record a command from its first instruction, and sum it up",
    .groups = {&options, &start_options},
    .examples =
        {
            {"-- make -j8", "Record a build with all that it starts."},
            {"-F 999 --count -- ./server --once", "Sample faster, and count events too."},
        },
    .program = PROGRAM_FROM_FIRST_OPERAND,
    .method = "Start",
    .run = run,
    .show = show,
};
