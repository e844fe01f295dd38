/* Puts a sample's Python frames among its native ones, each above the eval loop that runs it. */
#pragma once

#include "runtime/runtime.h"

void python_walk(struct runtime_process *process, struct runtime_sample *sample,
                 struct runtime_stack *stack);
