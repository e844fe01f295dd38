/* The `name` of an upload to Pyroscope: service{key=value,...}. That syntax has no quoting. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

/* Checks --name and --label in the command's settings. */
int series_check(const json_object *settings, struct error *err);

/* `session` is as List describes it. */
void series_format(struct buffer *out, const json_object *settings, const json_object *session);
