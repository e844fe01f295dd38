/* Opens what `-i` names, whatever kind of recording it is. */
#pragma once

#include "base/error.h"
#include "query/observer.h"

struct source;

struct input_options {
    const char *symfs;    /* the root under which to look for the recording's files, or NULL */
    const char *kallsyms; /* the recorded kernel's symbols, or NULL */
    bool debuginfod;      /* whether the servers in DEBUGINFOD_URLS may be asked */
    unsigned jobs;        /* the most threads to use; 0 for one a CPU */
    const struct observer *observer;
};

/* "-" is standard input. `options->symfs` must outlive the source. */
int input_open(const char *path, const struct input_options *options, struct source **ret,
               struct error *err);

/* When the recording starts and ends. -ESPIPE for a stream, whose end is not known beforehand. */
int source_span(struct source *source, int64_t *ret_since_usec, int64_t *ret_until_usec,
                struct error *err);

void source_free(struct source *source);
