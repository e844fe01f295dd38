/* A run of perfctl, from its arguments to its exit status. */
#pragma once

#include "cli/command.h"

/* A command that perfctl ran may add any other. */
enum exit_status {
    EXIT_ANSWERED,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_NO_DAEMON,
    EXIT_NO_DATA,
};

struct invocation invocation_make(void);
enum exit_status invocation_run(struct invocation *invocation, int argc, char **argv);
void invocation_free(struct invocation *invocation);
