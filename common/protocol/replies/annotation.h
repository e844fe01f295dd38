/* An annotation as the JSON of the socket's reply. */
#pragma once

#include "base/json.h"
#include "query/annotate/annotation.h"

/* Follows reply_add_common(). */
void reply_add_annotation(json_object *reply, const struct annotation *annotation);
