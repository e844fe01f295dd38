/* Keeps the kernel's address space right as modules and BPF programs come and go. Its base
 * is a table made from kallsyms; the programs that the kernel has announced since lie over that. */
#pragma once

#include "base/buffer.h"
#include "record/modules.h"

struct loaded_module {
    uint64_t key; /* a hash of all that tells one load from another */
    uint64_t start, end;
};

typedef VEC(struct loaded_module) loaded_list;

struct kernel_code {
    struct modules *modules;
    const char *list_path; /* /proc/modules */

    struct space *space, *announced;
    loaded_list loaded;
    int64_t listed_ns;
    uint32_t next_base; /* a module that is to take over at `next_base_ns`, if that is not 0 */
    int64_t next_base_ns;
};

void kernel_code_start(struct kernel_code *code, int64_t time_ns);
void kernel_code_stop(struct kernel_code *code);

/* Takes a SIDEBAND_KERNEL_SYMBOL. */
void kernel_code_announce(struct kernel_code *code, const struct sideband_record *sideband);

/* Before a sample of the kernel from `time_ns` is traced. Reads the list of modules if what is
 * known of it is too old for that sample. */
void kernel_code_update(struct kernel_code *code, int64_t time_ns, int64_t now_ns);

/* For a sweep. */
void kernel_code_mark(struct kernel_code *code);
