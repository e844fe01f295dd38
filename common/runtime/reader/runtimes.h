/* The table of runtimes. It is empty in a build without them. */
#pragma once

#include "elf/image.h"
#include "runtime/runtime.h"

/* NULL if there is none. */
const struct runtime_ops *runtime_of_language(uint64_t language);

/* What a mapped file may be the runtime of, by its name or by its functions; or LANGUAGE_NATIVE. */
enum language language_of_path(const char *path);
enum language language_of_image(const struct image *image);
