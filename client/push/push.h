/* `perfctl push`. Loading libcurl and all that it needs would slow the start of every command, so
 * perfctl is linked twice: with handoff.c, whose push_run() only runs the other program; and as
 * perfctl-push, with pusher.c, whose push_run() does the work. */
#pragma once

#include "cli/command.h"

int push_run(struct invocation *invocation, struct error *err);
