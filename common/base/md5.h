/* MD5, which DWARF 5 uses to identify source files. It is no defence against forgery. */
#pragma once

#include "base/macro.h"

struct md5 {
    uint8_t bytes[16];
};

struct md5 md5_of(const void *data, size_t size_bytes);
