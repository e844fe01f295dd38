/* Where CRuby keeps what the decoder reads. tests/offsets/ruby.sh makes a row for each version, and
 * checks the constants against its headers. */
#pragma once

#include "base/macro.h"

/* The first word of an object. */
enum {
    RUBY_TYPE_MASK = 0x1f,
    RUBY_CLASS = 2,
    RUBY_MODULE = 3,
    RUBY_STRING = 5,
    RUBY_ARRAY = 7,
    RUBY_INTERNAL_MASK = 0xf01f,
    RUBY_SVAR = 0x201a, /* holds $~ and $_, and takes the place of a frame's method entry */
    RUBY_METHOD_ENTRY = 0x601a,
    RUBY_ISEQ = 0x701a,
    RUBY_STRING_IS_ON_HEAP = 0x2000,
    RUBY_STRING_IS_INTERNED = 0x20000000,
    RUBY_ARRAY_IS_EMBEDDED = 0x2000,
};

/* The flags of a frame's environment, before which are its parent and its method entry. */
enum {
    RUBY_FRAME_KIND_MASK = 0x7fff0001,
    RUBY_FRAME_METHOD = 0x11110001,
    RUBY_FRAME_BLOCK = 0x22220001,
    RUBY_FRAME_CLASS = 0x33330001,
    RUBY_FRAME_TOP = 0x44440001,
    RUBY_FRAME_C_METHOD = 0x55550001,
    RUBY_FRAME_C_BLOCK = 0x66660001,
    RUBY_FRAME_EVAL = 0x77770001,
    RUBY_FRAME_RESCUE = 0x78880001,
    RUBY_FRAME_DUMMY = 0x79990001,
    RUBY_FRAME_HAS_NO_PARENT = 0x2,
    RUBY_FRAME_ENTERS_VM = 0x20,
    RUBY_FRAME_IS_DEFINED_METHOD = 0x40, /* a block that define_method made a method of */
    RUBY_FRAME_IS_C = 0x80,
    RUBY_ENVIRONMENT_PARENT = -8,
    RUBY_ENVIRONMENT_METHOD = -16,
};

/* These are private to symbol.c and st.c. */
enum {
    RUBY_SYMBOLS_BY_TEXT = 8, /* in ruby_global_symbols */
    RUBY_SYMBOLS_BY_ID = 16,
    RUBY_SYMBOL_CHUNK_BITS = 9,
    RUBY_ID_SCOPE_BITS = 4,
    RUBY_OPERATOR_IDS = 1024, /* an operator's id has no scope, and no other is this small */
    RUBY_TABLE_KEY = 8,
    RUBY_TABLE_VALUE = 16,
    RUBY_TABLE_ENTRY_BYTES = 24,
};

/* Offsets in bytes, but where a name says otherwise. */
struct ruby_layout {
    uint16_t minor;
    struct {
        uint16_t stack, stack_words, frame, tag;
    } context;
    struct {
        uint16_t size_bytes, pc, iseq, environment;
    } frame;
    uint16_t svar_method;
    struct {
        uint16_t definition, owner;
    } method;
    struct {
        uint16_t function, id, serial;
    } definition;
    uint16_t iseq_body;
    struct {
        uint16_t code_words, code, path, label, first_line, first_line_shift;
        uint16_t lines, line_count, ranks; /* the last of what is read */
    } body;
    uint16_t line_bytes;
    struct {
        uint16_t pointer, embedded, length;
        uint16_t length_shift; /* if a short string has its length in its flags */
    } string;
    struct {
        uint16_t pointer, embedded;
    } array;
    /* A class's name is in a table of its variables in 3.1, in an array that a shape describes in
     * 3.2, and in a field since. */
    struct {
        uint16_t singleton_flag, extension, variables, path, attached;
    } class;
    struct {
        uint16_t entries, count;
    } table;
    struct {
        uint16_t list, size_bytes, shift, name, count, parent;
    } shape;
};

/* NULL if Ruby 3.`minor` has no row. */
const struct ruby_layout *ruby_layout_of(unsigned minor);

static inline uint16_t ruby_body_bytes(const struct ruby_layout *layout) {
    return layout->body.ranks + sizeof(uint64_t);
}
