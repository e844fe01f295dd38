/* Uses an image as symbolization and unwinding do. */
#pragma once

#include "elf/image.h"

/* Looks up the function and the rule at `offset`, and unwinds from there on each architecture. */
void look_up(struct image *image, uint64_t offset);
