/* What an answer is missing, and why, in words. */
#pragma once

#include "base/json.h"
#include "show/screen.h"

bool quality_is_complete(const json_object *quality);

/* One line if all is well; otherwise one for each problem. */
void quality_print(struct screen *screen, const json_object *quality, size_t indent);

/* The problems alone, as warnings: for standard error, when the answer goes to a program. */
void quality_warn(struct screen *screen, const json_object *quality);

/* An array of strings from the daemon. */
void warnings_print(struct screen *screen, const json_object *warnings);

/* From the replies of Status and List: says so if the caller cannot see every session. */
void quality_warn_of_hidden_sessions(struct screen *screen, const json_object *status,
                                     const json_object *sessions);
