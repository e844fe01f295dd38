/* Walks the copy of a stack from its first frame of generated code, and names the Java frames. */
#pragma once

#include "runtime/runtime.h"

void jvm_walk_stack(struct runtime_process *process, struct runtime_sample *sample,
                    struct runtime_stack *stack);
