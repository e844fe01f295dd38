/* The decoder for Ruby. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime_ops ruby_ops;
