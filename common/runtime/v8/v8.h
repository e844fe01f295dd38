/* The decoder for V8. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime_ops v8_ops;
