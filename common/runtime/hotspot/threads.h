/* The names of Java threads, of which the kernel keeps 15 bytes. */
#pragma once

#include "runtime/hotspot/jvm.h"

/* Reads where the fields of a Thread and a String are. */
void jvm_threads_start(struct runtime_process *process);

/* Names the thread whose stack has `sp`. `thread` is its JavaThread, or 0 if that is not known. */
void jvm_name_thread(struct runtime_stack *stack, uint64_t sp, uint64_t thread);
