/* The inspector: the only part of perfd that parses a file of a recorded process. */
#pragma once

#define INSPECTOR_FLAG "--inspect"

/* All that main() does when its first argument is INSPECTOR_FLAG. Returns the exit status. */
int inspector_main(int argc, char **argv);
