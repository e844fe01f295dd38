/* Finds the instructions by which a function returns. The code is untrusted. */
#pragma once

#include "heap/allocators.h"

#define RETURNS_MAX_FUNCTIONS 16
#define RETURNS_MAX_JUMPS 128
#define RETURNS_MAX_FUNCTION_BYTES (64 * KIB)

typedef VEC(uint64_t) code_offsets;

/* Appends their offsets, and those in the functions that it jumps to, but for those that begin at
 * one of `skipped`. False if any of the code does not decode: a probe in the middle of an
 * instruction would change what the program does. */
bool returns_find(struct image *image, struct code_reader code, struct image_extent function,
                  const code_offsets *skipped, code_offsets *returns);
