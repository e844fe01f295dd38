/* The configuration file of perfd.conf(5). */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"
#include "base/vec.h"
#include "quota/quota.h"

typedef VEC(json_object *) section_list;

/* A line that may name events. */
struct event_line {
    int number;
    json_object *section;
    const char *parameter;
    size_t items; /* of that parameter's list, up to and with this line */
};

struct config {
    struct limits limits;
    section_list standing; /* for each session, the parameters of a Start */
    section_list triggers; /* and for each trigger, those of a Trigger */
    VEC(struct event_line) event_lines;
};

/* The defaults. */
void config_init(struct config *config);
void config_free(struct config *config);

/* Reads a file over the defaults. An error names its line. */
int config_read(struct config *config, const char *path, struct error *err);

/* The section of that name, in any letter case, or NULL. */
json_object *config_find(const section_list *sections, const char *name);
