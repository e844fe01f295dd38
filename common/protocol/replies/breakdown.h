/* A breakdown as the body of its reply. */
#pragma once

#include "base/json.h"
#include "query/views/breakdown.h"

void reply_add_breakdown(json_object *reply, const struct breakdown *breakdown);
