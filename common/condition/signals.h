/* The names of signals. */
#pragma once

#include "base/macro.h"

#define SIGNAL_MAX 64

struct signal_name {
    char text[16];
};

/* "SEGV", or the number of one that has no name. */
struct signal_name signal_name(int number);

/* Reads "SEGV", "sigsegv" or "11", as the scanners of base/words.h do. */
bool scan_signal(const char **at, int *ret);
