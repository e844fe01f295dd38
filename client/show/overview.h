/* The overview of wall time: what threads were doing, and who ended their waits. */
#pragma once

#include "show/screen.h"

/* `overview` is that of Report. Without `lists_idle`, waits for work are summed in one line. */
void overview_print(struct screen *screen, const json_object *overview, bool lists_idle);
