/* Functions, written in assembly, whose frames are of kinds that a compiler rarely makes. */
#pragma once

/* Calls `callee(context)`. */
typedef void subject_fn(void *context, void (*callee)(void *context));

/* Two frames: the outer is found through a register that the inner saves and overwrites. */
subject_fn call_with_frame_in_register;
/* As in OpenSSL: the old stack pointer is kept in the realigned frame. */
subject_fn call_with_frame_in_memory;
/* Two frames that have only frame pointers, like generated code. */
subject_fn call_twice_without_cfi;
/* These two clear the frame pointer. */
subject_fn call_without_anything;
subject_fn call_with_debug_frame;
subject_fn call_with_lost_frame; /* has no rules, and keeps its stack pointer only in memory */
