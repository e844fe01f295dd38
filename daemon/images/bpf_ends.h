/* Where BPF programs end. kallsyms has only their starts, and code that it does not list, such as
 * seccomp filters, lies between them. */
#pragma once

#include "base/buffer.h"

/* Appends a data symbol, in the form of kallsyms, at the end of each loaded function. Appends
 * nothing without CAP_SYS_ADMIN and the bpf() call. */
void bpf_ends_append(struct buffer *kallsyms);
