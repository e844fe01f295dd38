/* The decoder for CPython. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime_ops python_ops;
