/* Sessions in words. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* A name, or the session's, as it must be typed in a shell. To be freed. */
NEVER_NULL char *shell_quoted(const char *name);
NEVER_NULL char *session_quoted_name(const json_object *session);

/* "cpu-clock at 99 Hz, dwarf stacks", with any limits. To be freed. */
NEVER_NULL char *session_settings(const json_object *session);
