/* The configuration file of perfd.conf(5). */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"
#include "base/vec.h"

struct limits {
    int64_t total_bytes, frequency_hz, query_bytes;
    int64_t user_sessions, user_bytes, user_frequency_hz; /* for each ordinary user */
    int64_t admin_gid;                                    /* -1 for no such group */
    bool debuginfod;
};

struct config {
    struct limits limits;
    VEC(json_object *) standing; /* for each session, the parameters of a Start */
};

/* The defaults. */
void config_init(struct config *config);
void config_free(struct config *config);

/* Reads a file over the defaults. An error names its line. */
int config_read(struct config *config, const char *path, struct error *err);
