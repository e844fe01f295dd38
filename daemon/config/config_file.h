/* The syntax of perfd.conf: [titles], NAME = VALUE lines and comments. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* All zeroes is ready to open. */
struct config_file {
    struct buffer text;
    size_t offset;
    int line; /* the number of the one that was read last */
    char *current;
};

/* Either a title, or a name with its value. All are trimmed and plain, as by typed_plain(), and may
 * be changed. They last until the next is read. */
struct config_entry {
    char *title, *name, *value;
};

int config_file_open(struct config_file *file, const char *path, struct error *err);
void config_file_free(struct config_file *file);

/* Returns 1 with an entry, or 0 at the end. */
int config_file_next(struct config_file *file, struct config_entry *ret, struct error *err);
