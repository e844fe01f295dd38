/* A reply of Annotate, as text. */
#pragma once

#include "show/screen.h"

struct annotation_layout {
    bool has_source, has_code;
    bool is_whole; /* a long function is not cut down to its busy parts */
};

/* All between the heading and the quality: the function, or else the candidates. */
void annotation_print(struct screen *screen, const json_object *reply,
                      struct annotation_layout layout);
