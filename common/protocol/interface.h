/* A Varlink interface, read from its definition. The text that introspection hands out is the text
 * that calls are checked against, so the two cannot disagree. An interface never changes, and any
 * thread may use it. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct interface;

/* The definitions of io.perfd and org.varlink.service, as built into the program. */
extern const char embedded_io_perfd_varlink[], embedded_org_varlink_service_varlink[];

/* `definition` must outlive the interface. A mistake in it is reported with its line. */
int interface_parse(const char *definition, struct interface **ret, struct error *err);

void interface_free(struct interface *interface);
DEFINE_AUTO(struct interface *, interface_free)

const char *interface_name(const struct interface *interface);
const char *interface_definition(const struct interface *interface);

/* Checks a call to `method`, such as "Start". `parameters` is an object, or NULL for none.
 *
 * Afterwards every int fits int64_t, every float is finite and no string holds a NUL. Other
 * spellings are put right in place: an enum's value in any letter case, 5e9 for an int. A failure
 * is ERROR_INVALID, with -ENOSYS for an unknown method and otherwise the parameter at fault. */
int interface_check_call(const struct interface *interface, const char *method,
                         json_object *parameters, struct error *err);

/* Checks the parameters of a reply, or of the error called `name`, allowing no other spellings. */
int interface_check_reply(const struct interface *interface, const char *method,
                          json_object *parameters, struct error *err);
int interface_check_error(const struct interface *interface, const char *name,
                          json_object *parameters, struct error *err);
