/* A runtime's ELF file, as far as its decoder needs it: the symbols that it lists, and the bytes of
 * the loaded segments. Addresses are the file's own. */
#pragma once

#include <sys/stat.h>

#include "runtime/runtime.h"

struct file_segment {
    uint64_t address, offset, size_bytes;
    bool is_executable;
};

struct code_part {
    uint64_t address;
    bool is_own;
};

struct runtime_file {
    size_t refs; /* for the owner to count */
    int fd;
    struct stat status;
    const struct runtime_ops *ops;
    bool is_x86_64;
    VEC(struct file_segment) segments;
    struct strings names;
    VEC(struct runtime_symbol) symbols; /* by the ids of their names */
    VEC(struct code_part) parts;        /* by address, once runtime_file_is_own() has been asked */
};

/* Takes over `fd`. A file that is no ELF has no segments and no symbols. */
struct runtime_file *runtime_file_open(int fd, const struct stat *status,
                                       const struct runtime_ops *ops);
void runtime_file_free(struct runtime_file *file);

bool runtime_file_read(const struct runtime_file *file, uint64_t address, void *out,
                       size_t size_bytes);

/* NULL if it has none of that name. */
const struct runtime_symbol *runtime_file_symbol(const struct runtime_file *file, const char *name);

/* Whether the code at that address only serves the language's frames. */
bool runtime_file_is_own(struct runtime_file *file, uint64_t address);

/* Sets the process's bias and code range from one executable mapping. False if that is none of the
 * file's. */
bool runtime_file_place(const struct runtime_file *file, uint64_t start, uint64_t offset,
                        struct runtime_process *process);
