/* What the names of services in a query were taken for, in words. */
#pragma once

#include "base/json.h"

/* Such as "nginx as the unit nginx.service". To be freed; NULL if none was taken for anything. */
char *services_describe(const json_object *reply);
