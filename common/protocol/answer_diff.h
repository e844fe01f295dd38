/* The Diff method, which alone asks about two recordings. */
#pragma once

#include "base/json.h"
#include "query/views/diff.h"

/* As answer(). One source may serve both sides. */
int answer_diff(struct source *const sources[DIFF_SIDES], json_object *parameters,
                const struct observer *observer, json_object **ret_reply, struct error *err);
