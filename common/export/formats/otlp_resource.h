/* OTLP's attributes. Those of a resource say where samples come from: which service, host,
 * container and pod. The keys are those of OpenTelemetry's semantic conventions, if it has any. */
#pragma once

#include "export/formats/formats.h"

#define OTLP_RESOURCE_NEEDS (NEED_HOST | NEED_UNIT | NEED_CONTAINER | NEED_POD | NEED_CGROUP)

#define OTLP_MAX_ATTRIBUTES 32
#define OTLP_KEY_MAX_BYTES 128
#define OTLP_VALUE_MAX_BYTES 1024

/* `attributes` is a list of KEY=VALUE, or NULL. `option` is what the message calls it. */
int otlp_check_attributes(const json_object *attributes, const char *option, struct error *err);

/* Appends an AnyValue. The text need not be printable. */
void otlp_put_text_value(struct buffer *message, unsigned field, const char *text);
void otlp_put_number_value(struct buffer *message, unsigned field, int64_t number);

/* Appends the fields of a Resource. Labels that get the same bytes share one. */
void otlp_put_resource(struct buffer *message, const struct profile *profile,
                       const struct export_options *options, const struct label *label);
