/* Places a sample's PHP frames among its native ones.
 *
 * PHP's frames are on the heap, so their addresses do not say where they belong. But each one that
 * C code called has a flag, and begins a run of frames that one interpreter loop executes. Runs and
 * loops are paired from the leaf. They differ in number while a loop starts or ends, and where it
 * is in its cold part, which has no symbol; the function that calls the loop then stands in for it.
 */
#pragma once

#include "runtime/php/frames.h"

void php_join(const struct php_build *build, struct php_frames *frames,
              struct runtime_sample *sample, struct runtime_stack *stack);
