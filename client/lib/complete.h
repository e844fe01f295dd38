/* What may come next on a command line, for the scripts in completion/. It is read off the command
 * and option tables: an operand or a value is told by its name in the usage, such as SESSION or
 * FILE.
 *
 * `perfctl __complete WORD...` takes the words after "perfctl", up to the one being typed. The
 * first line that it prints says what that word is: "words", "files", "directories", "users",
 * "pids", or "program N" if word N begins another program's command line. After "words" comes a
 * line for each candidate, with a tab before any description. For --option=VALUE they stand for the
 * value alone. */
#pragma once

#include "cli/command.h"

#define COMPLETE_WORD "__complete"

/* `count` is at least 1. */
void complete(struct invocation *invocation, char *const *words, size_t count);
