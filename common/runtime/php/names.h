/* Names a frame's function as PHP writes it, from what the probe copied. */
#pragma once

#include "runtime/php/frame_probe.h"

/* NULL if the function is being freed, or could not be read. */
struct runtime_function *php_name_function(struct runtime_process *process,
                                           const struct php_layout *layout,
                                           const struct php_probed_frame *frame);
