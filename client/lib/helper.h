/* Runs one of the programs that perfctl is also linked as, for a command whose libraries would slow
 * the start of all others. */
#pragma once

#include "cli/command.h"

/* Gives it the invocation's arguments. Returns only if it fails. */
int helper_exec(const char *name, const struct invocation *invocation, struct error *err);
