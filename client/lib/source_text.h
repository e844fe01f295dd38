/* Adds the text of source files to a reply of Annotate. The client does that, with its user's
 * rights, and the daemon never. The paths are from debug information, and so are untrusted. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define SOURCE_MAX_FILES 256
#define SOURCE_MAX_BYTES (16 * MIB)
#define SOURCE_LINE_MAX_BYTES 1000

/* Fails if the options of source_text_options are wrong. */
int source_text_check(const json_object *settings, struct error *err);

/* Gives each line its text, adds the lines around them, and says of each file whether it matches
 * the build. `settings` may be NULL. For any thread. */
void source_text_add(json_object *reply, const json_object *settings);
