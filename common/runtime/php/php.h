/* The decoder for PHP. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime_ops php_ops;
