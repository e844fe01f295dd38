/* What detection finds in a process that runs Ruby. */
#pragma once

#include "runtime/ruby/layout.h"
#include "runtime/runtime.h"

#define RUBY_TORN "it was sampled while Ruby was pushing it, or moving its code"

struct ruby {
    const struct ruby_layout *layout;
    uint64_t context_slot; /* has the module and the offset of the thread's ruby_current_ec */
    uint64_t symbols, basic_object, vm; /* the addresses of variables */
    uint64_t exec_start, exec_end;      /* the code of vm_exec() */
};

static inline const struct ruby_layout *ruby_layout(const struct runtime_process *process) {
    return ((const struct ruby *)process->state)->layout;
}

static inline bool ruby_is_exec(const struct ruby *ruby, const struct native_frame *native) {
    return native->kind == NATIVE_RUNTIME && native->pc >= ruby->exec_start &&
           native->pc < ruby->exec_end;
}
