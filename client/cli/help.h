/* Help, made from the tables of commands and options. */
#pragma once

#include "cli/command.h"

/* With a NULL `command`, the overview. */
void help_print(struct screen *screen, const struct command *command);
