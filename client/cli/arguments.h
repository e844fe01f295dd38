/* Reads the command line. Options may stand before or after the command and its operands. */
#pragma once

#include "cli/command.h"

/* Sets the invocation's command, and adds to its operands, parameters and settings. It goes
 * through getopt_long(), so it is for one thread at a time. */
int arguments_parse(int argc, char **argv, struct invocation *invocation, struct error *err);
