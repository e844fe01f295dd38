/* What a function's name says about a wait beneath it. A name is taken as the words of its last two
 * parts, so `std::deque<T>::popFront()` is "deque pop front". docs/waits.md has the rule that uses
 * these; it knows words, and not programs. */
#pragma once

#include "base/macro.h"

enum name_trait {
    /* Of a caller. */
    NAME_WRAPS = 1 << 0,      /* it only passes a wait or a wake-up on, as `uv_cond_wait` does */
    NAME_STARTS = 1 << 1,     /* it only starts a thread */
    NAME_STALLS = 1 << 2,     /* it speaks of a lock, or of work that is under way */
    NAME_SEEKS_WORK = 1 << 3, /* it speaks of getting the next piece of work */
    /* Of what was called. */
    NAME_LOCKS = 1 << 4,    /* it takes a lock, or waits for storage */
    NAME_LISTENS = 1 << 5,  /* it is seldom called but to wait for work, as `accept` */
    NAME_MAY_IDLE = 1 << 6, /* it is called for that and for much else, as `read` */
    /* Of a caller again: it lets time pass, though it may do so with an event loop's call. */
    NAME_SLEEPS = 1 << 7,
    /* It has only the words of what hands work on, such as `processCommand`, and so explains none.
     */
    NAME_DISPATCHES = 1 << 8,
};

/* For a function of a program or a library. */
unsigned name_traits(const char *name);

/* False if name_traits() cannot give NAME_LISTENS, which this is far quicker to tell. */
bool name_may_listen(const char *name);

/* Whether a wait beneath this function of the kernel is for storage or for one of its locks. */
bool kernel_name_stalls(const char *name);

/* What programmers call a function of the C library: `__libc_read` is `read`. */
const char *library_call_name(const char *name);

/* The system call that a function of the kernel serves, as a part of `name`; or NULL. */
const char *kernel_call_name(const char *name);
