/* The decoder for HotSpot. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime_ops hotspot_ops;
