/* Puts the frames that the probe found among the native ones. */
#pragma once

#include "runtime/runtime.h"

void v8_walk(struct runtime_process *process, struct runtime_sample *sample,
             struct runtime_stack *stack);
