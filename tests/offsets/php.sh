#!/bin/bash
# Prints a row of common/runtime/php/layouts.inc for each folder of PHP's headers, on x86-64:
#
#   tests/offsets/php.sh "$(php-config --include-dir)"... >common/runtime/php/layouts.inc
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cat >"$scratch/row.c" <<'END'
#include <php.h>
#include <zend_generators.h>

/* What the decoder takes to be the same in every version. */
#define SAME(condition) _Static_assert(condition, #condition)
SAME(ZEND_INTERNAL_FUNCTION == 1 && ZEND_USER_FUNCTION == 2 && ZEND_EVAL_CODE == 4);
SAME(offsetof(zend_function, type) == 0 && offsetof(zend_function, common.fn_flags) == 4);
SAME(offsetof(zend_op_array, line_end) == offsetof(zend_op_array, line_start) + 4);
SAME(offsetof(zend_op, lineno) + 8 <= sizeof(zend_op));
SAME(offsetof(zend_string, gc.u.type_info) == 4 && offsetof(zend_string, len) == 16);
SAME(offsetof(zend_string, val) == 24 && GC_STRING == 0x16 && GC_FLAGS_MASK == 0x3f0);
SAME(IS_STR_INTERNED == 0x40 && IS_STR_PERMANENT == 0x100);
SAME(ZEND_CALL_TOP == 1 << 17 && ZEND_CALL_GENERATOR == 1 << 24);
SAME(ZEND_ACC_CALL_VIA_TRAMPOLINE == 1 << 18);

#define FIELD(name, type, member) printf("    ." #name " = %zu,\n", offsetof(type, member))

int main(void) {
    printf("{\n    /* %s */\n    .api = %d,\n", PHP_VERSION, ZEND_MODULE_API_NO);
    FIELD(globals_frame, zend_executor_globals, current_execute_data);
    FIELD(globals_bailout, zend_executor_globals, bailout);
    FIELD(frame_opline, zend_execute_data, opline);
    FIELD(frame_function, zend_execute_data, func);
    FIELD(frame_object, zend_execute_data, This.value);
    FIELD(frame_call_info, zend_execute_data, This.u1.type_info);
    FIELD(frame_caller, zend_execute_data, prev_execute_data);
    FIELD(function_name, zend_function, common.function_name);
    FIELD(function_class, zend_function, common.scope);
    FIELD(function_opline_count, zend_op_array, last);
    FIELD(function_oplines, zend_op_array, opcodes);
    FIELD(function_file, zend_op_array, filename);
    FIELD(function_lines, zend_op_array, line_start);
    FIELD(opline_line, zend_op, lineno);
    printf("    .opline_bytes = %zu,\n", sizeof(zend_op));
    FIELD(class_name, zend_class_entry, name);
    FIELD(object_class, zend_object, ce);
    FIELD(generator_frame, zend_generator, execute_data);
    FIELD(generator_delegate, zend_generator, node.parent);
    puts("},");
}
END

echo "/* Made by tests/offsets/php.sh from the headers of each version. */"
for headers; do
    cc -w -D_GNU_SOURCE -I"$headers"{,/main,/Zend,/TSRM} -o "$scratch/row" "$scratch/row.c"
    "$scratch/row"
done
