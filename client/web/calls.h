/* The calls that a browser may make. All only read, and each goes the way of a command: to the
 * daemon, or to the files of -i. */
#pragma once

#include "base/buffer.h"
#include "cli/command.h"

#define CALL_MAX_DATA_BYTES (256 * MIB)

bool call_is_allowed(const char *method);

/* Appends a Varlink reply or error as one line of JSON, and then the data that came with it.
 * Any thread may call it, since `shared` is only read. `request` has the parameters as JSON. */
void call_answer(const struct invocation *shared, const char *method, struct buffer *request,
                 const atomic_bool *cancelled, struct buffer *out);

/* The answer to the call "About": what the server was started for. */
int call_about(const struct invocation *shared, json_object **ret_reply, struct error *err);
