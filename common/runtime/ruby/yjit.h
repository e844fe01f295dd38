/* Code that YJIT compiled pushes the same frames as the interpreter. Only the innermost differs. */
#pragma once

#include "runtime/ruby/process.h"

/* Whether the innermost vm_exec() is running compiled code. */
bool ruby_yjit_is_running(const struct ruby *ruby, const struct runtime_sample *sample);

/* Why the innermost frame cannot be trusted, or NULL if it can. */
const char *ruby_yjit_doubt(struct runtime_process *process, const struct runtime_sample *sample);
