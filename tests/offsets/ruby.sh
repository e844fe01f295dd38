#!/bin/bash
# Prints a row for common/runtime/ruby/layouts.c, from Ruby's own headers.
#
#   tests/offsets/ruby.sh RUBY [SOURCE]
#
# RUBY is an installed interpreter with its headers. Those of 3.1 and 3.2 include the internal ones.
# For a later version, SOURCE is an unpacked release, which need not be configured or built.
set -euo pipefail

ruby=${1:?usage: $0 RUBY [SOURCE]}
config() { "$ruby" -rrbconfig -e 'puts RbConfig::CONFIG[ARGV[0]]' "$1"; }
minor=$(config MINOR)
arch_headers=$(config rubyarchhdrdir)
options=(-w -S -o - -DMINOR="$minor" -I "$arch_headers" -I "$(config rubyhdrdir)")
if ((minor < 3)); then
    options+=(-include "$arch_headers"/rb_mjit_min_header-*.h)
else
    options+=(-I "${2:?this version needs SOURCE}" -include vm_core.h -include iseq.h
        -include internal/class.h -include internal/imemo.h)
fi

# Nothing is linked or run: the compiler writes each value into its assembly.
"${CC:-gcc}" "${options[@]}" -x c - <<'END' | sed -n 's/^.*#row //p' | { echo '{'; cat; echo '},'; }
#define NUMBER(field, value) __asm__("#row ." #field " = %c0," ::"i"((long)(value)))
#define OFFSET(field, type, member) NUMBER(field, __builtin_offsetof(type, member))
#define BODY(field, member) OFFSET(body.field, struct rb_iseq_constant_body, member)
#define EXTENSION(member) (sizeof(struct RClass) + __builtin_offsetof(rb_classext_t, member))
#define SAME(a, b) _Static_assert((a) == (b), "layout.h needs another value for " #a)

/* What layout.h has as constants. */
SAME(RUBY_T_MASK, 0x1f);
SAME(RUBY_T_CLASS, 2);
SAME(RUBY_T_MODULE, 3);
SAME(RUBY_T_STRING, 5);
SAME(RUBY_T_ARRAY, 7);
SAME(RUBY_T_IMEMO | imemo_svar << RUBY_FL_USHIFT, 0x201a);
SAME(RUBY_T_IMEMO | imemo_ment << RUBY_FL_USHIFT, 0x601a);
SAME(RUBY_T_IMEMO | imemo_iseq << RUBY_FL_USHIFT, 0x701a);
SAME(RUBY_T_MASK | IMEMO_MASK << RUBY_FL_USHIFT, 0xf01f);
SAME(RSTRING_NOEMBED, 0x2000);
SAME(RSTRING_FSTR, 0x20000000);
SAME(RARRAY_EMBED_FLAG, 0x2000);
SAME(VM_FRAME_MAGIC_MASK, 0x7fff0001);
SAME(VM_FRAME_MAGIC_METHOD, 0x11110001);
SAME(VM_FRAME_MAGIC_BLOCK, 0x22220001);
SAME(VM_FRAME_MAGIC_CLASS, 0x33330001);
SAME(VM_FRAME_MAGIC_TOP, 0x44440001);
SAME(VM_FRAME_MAGIC_CFUNC, 0x55550001);
SAME(VM_FRAME_MAGIC_IFUNC, 0x66660001);
SAME(VM_FRAME_MAGIC_EVAL, 0x77770001);
SAME(VM_FRAME_MAGIC_RESCUE, 0x78880001);
SAME(VM_FRAME_MAGIC_DUMMY, 0x79990001);
SAME(VM_ENV_FLAG_LOCAL, 0x2);
SAME(VM_FRAME_FLAG_FINISH, 0x20);
SAME(VM_FRAME_FLAG_BMETHOD, 0x40);
SAME(VM_FRAME_FLAG_CFRAME, 0x80);
SAME(VM_ENV_DATA_INDEX_ME_CREF, -2);
SAME(VM_ENV_DATA_INDEX_SPECVAL, -1);
SAME(VM_INSN_INFO_TABLE_IMPL, 2);

void row(void) {
    NUMBER(minor, MINOR);
    OFFSET(context.stack, rb_execution_context_t, vm_stack);
    OFFSET(context.stack_words, rb_execution_context_t, vm_stack_size);
    OFFSET(context.frame, rb_execution_context_t, cfp);
    OFFSET(context.tag, rb_execution_context_t, tag);
    NUMBER(frame.size_bytes, sizeof(rb_control_frame_t));
    OFFSET(frame.pc, rb_control_frame_t, pc);
    OFFSET(frame.iseq, rb_control_frame_t, iseq);
    OFFSET(frame.environment, rb_control_frame_t, ep);
    OFFSET(svar_method, struct vm_svar, cref_or_me);
    OFFSET(method.definition, rb_callable_method_entry_t, def);
    OFFSET(method.owner, rb_callable_method_entry_t, owner);
    OFFSET(definition.function, rb_method_definition_t, body.cfunc.func);
    OFFSET(definition.id, rb_method_definition_t, original_id);
    OFFSET(definition.serial, rb_method_definition_t, method_serial);
    OFFSET(iseq_body, rb_iseq_t, body);
    BODY(code_words, iseq_size);
    BODY(code, iseq_encoded);
    BODY(path, location.pathobj);
    BODY(label, location.label);
    BODY(first_line, location.first_lineno);
    NUMBER(body.first_line_shift, MINOR == 1); /* it is a tagged integer there */
    BODY(lines, insns_info.body);
    BODY(line_count, insns_info.size);
    BODY(ranks, insns_info.succ_index_table);
    NUMBER(line_bytes, sizeof(struct iseq_insn_info_entry));
    OFFSET(string.pointer, struct RString, as.heap.ptr);
    OFFSET(string.embedded, struct RString, as.embed.ary);
#if MINOR < 3
    OFFSET(string.length, struct RString, as.heap.len);
#else
    OFFSET(string.length, struct RString, len);
#endif
#if MINOR == 1
    NUMBER(string.length_shift, RSTRING_EMBED_LEN_SHIFT);
#endif
    OFFSET(array.pointer, struct RArray, as.heap.ptr);
    OFFSET(array.embedded, struct RArray, as.ary);
    NUMBER(class.singleton_flag, RUBY_FL_SINGLETON);
#if MINOR == 1
    OFFSET(class.extension, struct RClass, ptr);
    OFFSET(class.variables, rb_classext_t, iv_tbl);
    OFFSET(table.entries, st_table, entries);
    OFFSET(table.count, st_table, entries_bound);
#elif MINOR == 2
    NUMBER(class.variables, EXTENSION(iv_ptr));
    OFFSET(shape.list, rb_vm_t, shape_list);
    NUMBER(shape.size_bytes, sizeof(rb_shape_t));
    NUMBER(shape.shift, SHAPE_FLAG_SHIFT);
    OFFSET(shape.name, rb_shape_t, edge_name);
    OFFSET(shape.count, rb_shape_t, next_iv_index);
    OFFSET(shape.parent, rb_shape_t, parent_id);
#else
    NUMBER(class.path, EXTENSION(classpath));
    NUMBER(class.attached, EXTENSION(as.singleton_class.attached_object));
#endif
}
END
