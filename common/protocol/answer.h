/* The methods that ask about a recording, from parameters to reply. The daemon and `perfctl -i`
 * both come here, so a file is answered exactly as a session is. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "query/observer.h"

struct source;

/* `method` is a name without its interface, such as "Report", and `parameters` have been checked
 * against that. Blocks until the answer is whole. */
int answer(struct source *source, const char *method, json_object *parameters,
           const struct observer *observer, json_object **ret_reply, struct error *err);
