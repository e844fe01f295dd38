/* Where an export goes. A file appears whole or not at all: it is written under another name in
 * the same directory, and renamed. A device or a pipe is written directly. */
#pragma once

#include "base/error.h"

#define SNAPSHOT_ENDING ".perfd"

struct destination {
    int fd;
    char *name;           /* for messages */
    char *final_path;     /* with links followed */
    char *temporary_path; /* NULL if it is written directly */
};

#define DESTINATION_NONE ((struct destination){.fd = -1})

/* Refuses a name whose ending promises a format that is not a snapshot file's. */
int destination_check_snapshot_name(const char *path, struct error *err);

/* The ending of `path`, if it promises a format that no command writes to a file; else NULL. */
const char *destination_foreign_ending(const char *path);

/* "-" is standard output. */
int destination_open(const char *path, struct destination *ret, struct error *err);

int destination_commit(struct destination *destination, struct error *err);

/* Deletes what was not committed. */
void destination_close(struct destination *destination);
