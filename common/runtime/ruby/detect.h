/* Tells the version of Ruby, and finds what its library does not export in the code of functions
 * that it does. Only the file is read, so the process need not have started. */
#pragma once

#include "runtime/ruby/process.h"

int ruby_detect(struct runtime_process *process, struct error *err);
