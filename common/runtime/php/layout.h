/* Where each version of PHP keeps what the decoder reads. PHP does not move these fields while its
 * module API number stays the same, since compiled extensions use them too. */
#pragma once

#include "base/macro.h"

/* Offsets in bytes. A frame is a zend_execute_data, and an opline is one instruction of the VM. */
struct php_layout {
    uint32_t api;
    uint16_t globals_frame, globals_bailout;
    uint16_t frame_opline, frame_function, frame_object, frame_call_info, frame_caller;
    uint16_t function_name, function_class;
    uint16_t function_opline_count, function_oplines, function_file, function_lines;
    uint16_t opline_line, opline_bytes;
    uint16_t class_name, object_class;
    uint16_t generator_frame, generator_delegate;
};

/* The same in every version, as tests/offsets/php.sh checks. */
enum {
    PHP_INTERNAL_FUNCTION = 1,
    PHP_USER_FUNCTION = 2,
    PHP_EVAL_CODE = 4,
    PHP_FUNCTION_IS_TRAMPOLINE = 1 << 18,

    PHP_CALL_IS_FROM_C = 1 << 17,
    PHP_CALL_IS_GENERATOR = 1 << 24,

    PHP_STRING_TYPE = 0x16,
    PHP_STRING_FLAGS = 0x3e0,
    PHP_STRING_IS_LASTING = 0x140, /* interned, and not freed with the request */
};

/* The bytes of the text follow. */
struct php_string_header {
    uint32_t references, type;
    uint64_t hash, length_bytes;
};

/* NULL if that version is not supported. */
const struct php_layout *php_layout_find(uint32_t api);
