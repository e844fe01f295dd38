#include "runtime/php/layout.h"

static const struct php_layout layouts[] = {
#include "runtime/php/layouts.inc"
    {
        /* 8.3.8. Not from the headers: see docs/runtimes/php.md. */
        .api = 20230831,
        .globals_frame = 488,
        .globals_bailout = 416,
        .frame_opline = 0,
        .frame_function = 24,
        .frame_object = 32,
        .frame_call_info = 40,
        .frame_caller = 48,
        .function_name = 8,
        .function_class = 16,
        .function_opline_count = 76,
        .function_oplines = 80,
        .function_file = 144,
        .function_lines = 152,
        .opline_line = 24,
        .opline_bytes = 32,
        .class_name = 8,
        .object_class = 16,
        .generator_frame = 56,
        .generator_delegate = 152,
    },
};

const struct php_layout *php_layout_find(uint32_t api) {
    for (size_t i = 0; i < ARRAY_LEN(layouts); i++)
        if (layouts[i].api == api)
            return &layouts[i];
    return NULL;
}
