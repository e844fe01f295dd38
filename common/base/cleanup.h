/* Scope-bound ownership. A variable marked AUTO is released when it goes out of scope, unless
 * TAKE_PTR or TAKE_FD has moved its value elsewhere. */
#pragma once

#include <unistd.h>

#include "base/macro.h"

/* Calls `function` with the variable's address. */
#define AUTO(function) __attribute__((cleanup(function)))

/* Defines `function`p, for AUTO() on a pointer that `function` releases. */
#define DEFINE_AUTO(type, function)                                                                \
    static inline void function##p(__typeof__(type) *pointer) {                                    \
        if (*pointer)                                                                              \
            function(*pointer);                                                                    \
    }

static inline void freep(void *pointer) {
    free(*(void **)pointer);
}

static inline void closep(const int *fd) {
    if (*fd >= 0) {
        int saved = errno;
        close(*fd);
        errno = saved;
    }
}

#define AUTO_FREE AUTO(freep)
#define AUTO_CLOSE AUTO(closep)

#define TAKE(variable, empty)                                                                      \
    ({                                                                                             \
        __typeof__(variable) taken_ = (variable);                                                  \
        (variable) = (empty);                                                                      \
        taken_;                                                                                    \
    })
#define TAKE_PTR(pointer) TAKE(pointer, NULL)
#define TAKE_FD(fd) TAKE(fd, -1)
