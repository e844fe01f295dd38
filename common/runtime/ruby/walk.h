/* Makes one stack of Ruby's frames and the native ones.
 *
 * Whenever C calls Ruby code, it pushes a frame that is flagged so, and calls vm_exec(). That runs
 * the frame and all that it calls, up to the next such frame. */
#pragma once

#include "runtime/runtime.h"

void ruby_walk(struct runtime_process *process, struct runtime_sample *sample,
               struct runtime_stack *stack);
