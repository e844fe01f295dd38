/* The inspector: the only part of perfd that parses a file of a recorded process.
 *
 *     perfd --inspect SOURCE PARENT_PID SIZE_BYTES MTIME_NS
 *
 * A file comes as an O_PATH descriptor on standard input, and must keep the given size and time.
 * Its debug file is looked for under the root in INSPECTOR_ROOT_FD, and then under perfd's own.
 * The table goes to standard output; or the cause of a failure to standard error, with its errno
 * as the exit status. */
#pragma once

#define INSPECTOR_FLAG "--inspect"
#define INSPECTOR_ROOT_FD 3

/* The path that was mapped. It is in the environment since every user can read the arguments. */
#define INSPECTOR_PATH_VARIABLE "PERFD_MAPPED_PATH"

enum inspector_source {
    SOURCE_FILE,
    SOURCE_VDSO,
    SOURCE_KERNEL,
    SOURCE_DEBUG /* makes no table: see debug_query.h */
};

/* How SOURCE is spelled. */
const char *inspector_source_name(enum inspector_source source);

/* All that main() does when its first argument is INSPECTOR_FLAG. Returns the exit status if the
 * arguments are wrong, and otherwise exits by itself. */
int inspector_main(int argc, char **argv);
