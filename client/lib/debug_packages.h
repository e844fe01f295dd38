/* Names the package that has the debug symbols of a reply's stripped files. That is done only for a
 * file whose recorded build is the one that this machine has installed, so never for another
 * version, such as a container's. */
#pragma once

#include "base/json.h"

/* `reply` is that of any query, and may be NULL. */
void debug_packages_advise(json_object *reply);
