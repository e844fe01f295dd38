/* The findings of an explanation or a timeline, as sentences. */
#pragma once

#include "base/json.h"
#include "show/screen.h"

/* Counts on from the findings to the usual ones. NULL past the last. */
json_object *finding_at(const json_object *reply, size_t index);

/* The label, and beside it the sentence. */
void finding_print(struct screen *out, const char *label, const json_object *finding,
                   enum style style);

/* Where the sentence starts. */
#define FINDING_INDENT 14
