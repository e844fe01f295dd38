/* What this host lets the calling process record, and the cure for each lack. Where the kernel can
 * be tried, it is: a container or a security module may refuse what the settings would allow. */
#pragma once

#include "base/json.h"

enum verdict {
    VERDICT_OK,
    VERDICT_LIMITED, /* recording works, with less */
    VERDICT_FAILED,  /* nothing can be recorded */
};

/* Appends to an array of the interface's type Check. */
void host_checks_run(json_object *checks);

/* Appends one more. `cure` is left out if there is nothing to cure. */
void host_checks_add(json_object *checks, const char *name, enum verdict verdict,
                     const char *finding, const char *cure);
