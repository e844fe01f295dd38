/* The inspector: the only part of perfd that parses a file of a recorded process.
 *
 *     perfd --inspect SOURCE PARENT_PID SIZE_BYTES MTIME_NS
 *
 * A file comes as an O_PATH descriptor on standard input, and must keep the given size and time.
 * The table goes to standard output; or the cause of a failure to standard error, with status 1. */
#pragma once

#define INSPECTOR_FLAG "--inspect"

enum inspector_source {
    SOURCE_FILE,
    SOURCE_VDSO,
    SOURCE_KERNEL
};

/* How SOURCE is spelled. */
const char *inspector_source_name(enum inspector_source source);

/* All that main() does when its first argument is INSPECTOR_FLAG. Returns the exit status if the
 * arguments are wrong, and otherwise exits by itself. */
int inspector_main(int argc, char **argv);
