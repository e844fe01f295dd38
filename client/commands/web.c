#include "web/web.h"

static const struct option_row rows[] = {
    {"listen", 0, OPTION_TEXT, "ADDRESS",
     .help = "a port, or 127.0.0.1:PORT or [::1]:PORT (a free port of 127.0.0.1)"},
    {},
};

static const struct option_group options = {
    "Server", rows, "It only reads, and only for those who have the address that it prints."};

const struct command web_command = {
    .name = "web",
    .operands = "[SESSION]",
    .summary = "Explore the whole history in a browser",
    .groups = {&options, &source_options, &source_text_options},
    .examples =
        {
            {"", "Print an address to open, and serve until Ctrl-C."},
            {"redis --listen 8080", "Start at one service, on a port that is forwarded already."},
            {"-i incident.perfd", "Explore a snapshot file."},
        },
    .max_operands = 1,
    .run = web_run,
};
