/* Finds a method's class in 3.9 and 3.10, where only a function knows its qualified name, and a
 * frame does not lead to its function. It is looked for in the classes of the frame's module. */
#pragma once

#include "runtime/python/frame_probe.h"

/* Replaces `name`, which is the frame's plain one, if the function is found. */
void python_method_qualify(struct runtime_process *process, const struct python_layout *layout,
                           const struct python_record *record,
                           char name[static RUNTIME_NAME_BYTES]);
