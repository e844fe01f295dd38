#include "cli/help.h"

static int run(struct invocation *invocation, struct error *err) {
    const struct command *command = NULL;
    int r =
        invocation->operands.len ? command_find(invocation->operands.items[0], &command, err) : 0;
    if (r >= 0)
        help_print(&invocation->out, command);
    return r;
}

const struct command help_command = {
    .name = "help",
    .operands = "[COMMAND]",
    .summary = "Explain a command, with examples",
    .examples = {{"report", "See the options of one command."}},
    .max_operands = 1,
    .run = run,
};
