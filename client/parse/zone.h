/* The abbreviations that `date` and journalctl print for time zones. */
#pragma once

#include "base/error.h"

#define ZONE_NAME_BYTES 6

/* In any letter case. */
bool zone_is_known(const char *name);

/* The offset, east of UTC, that `name` stands for. The local zone's own meaning comes first, if it
 * has that name at `near_sec` or `slack_sec` to either side. A name with several others is refused.
 */
int zone_offset(const char *name, int64_t near_sec, int64_t slack_sec, int *ret_sec,
                struct error *err);
