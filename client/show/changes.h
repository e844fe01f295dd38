/* A reply of Diff, for people. `parameters` are those of its call. */
#pragma once

#include "base/json.h"
#include "show/screen.h"

void changes_print(struct screen *screen, const json_object *reply, const json_object *parameters);

/* Why the comparison fails its limit, for a reply that has a regression. */
void changes_print_regression(struct screen *screen, const json_object *reply,
                              const json_object *parameters);
