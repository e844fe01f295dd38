/* `perfctl web`. Loading libmicrohttpd and GnuTLS would slow the start of every command, so
 * perfctl is linked with handoff.c, whose web_run() only runs the program perfctl-web. That is
 * perfctl linked with run.c, whose web_run() serves until a signal ends it. */
#pragma once

#include "cli/command.h"

int web_run(struct invocation *invocation, struct error *err);
