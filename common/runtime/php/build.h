/* Finds out which PHP a file is. It reads only the file, so it works before the process has started
 * and after it has gone. */
#pragma once

#include "runtime/php/layout.h"
#include "runtime/runtime.h"

/* The functions through which C code calls PHP code. */
enum php_entry {
    PHP_ENTRY_SCRIPT,
    PHP_ENTRY_FUNCTION,
    PHP_ENTRY_GENERATOR,
    PHP_ENTRIES
};

struct php_build {
    const struct php_layout *layout;
    uint64_t globals;
    uint64_t generator_class; /* the address of the pointer to it */
    struct runtime_symbol interpreter, entries[PHP_ENTRIES];
    /* The running opline is in r15, with its frame in r14, or else always in the frame. Since 8.5 a
     * build without those global registers passes it as an argument. */
    bool has_running_opline;
};

/* Fails as `detect` does. */
int php_build_identify(struct runtime_process *process, struct php_build *ret, struct error *err);
