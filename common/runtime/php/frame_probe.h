/* The probe that copies PHP's frames, and the reading of its output.
 *
 * It copies the text of every name in every sample. Without opcache each request frees its code and
 * the next puts other names at the same addresses; with it, a reset does. An address is therefore
 * no key for a cache, and a string's hash is too weak for one and takes as long to read as its
 * text. */
#pragma once

#include "runtime/php/build.h"

/* The registers that a C function must preserve: r15, r14, r13, r12, rbp and rbx. */
#define PHP_KEPT_REGISTERS (SAVED_RBX + 1)

void php_probe_build(struct probe_builder *probe, const struct php_build *build);

/* What comes once, about the innermost frame. */
struct php_probed_thread {
    uint64_t bailout, sp; /* the first is the jmp_buf on the C stack that runs PHP code */
    uint64_t registers[PHP_KEPT_REGISTERS];
    uint64_t register_line; /* as `line_word` below, if r15 is an opline */
    uint64_t frame, caller;
    uint64_t oplines, opline_count;
};

struct php_probed_string {
    uint64_t address;   /* 0 if there is none */
    struct cursor copy; /* its header and text; zeroes if they could not be read */
};

struct php_probed_frame {
    bool has_function;  /* if not, it only links two others, and the rest is not filled */
    bool is_delegating; /* a generator in `yield from`. Those of one chain come outermost first */
    uint32_t call_info, flags;
    uint8_t type;
    uint32_t first_line, last_line;
    uint64_t opline;
    uint64_t line_word; /* the opline's line, and above that its opcode and operand types */
    uint64_t class;
    struct php_probed_string name, class_name, file;
};

/* All zeroes but for the cursor to begin with. A class or a file that repeats is not copied again.
 */
struct php_probe_output {
    struct cursor cursor;
    uint64_t class;
    struct php_probed_string class_name, file;
};

/* Each is false at the end. There is no output at all if no PHP code is running. */
bool php_probe_take_thread(struct php_probe_output *output, struct php_probed_thread *ret);
bool php_probe_take_frame(struct php_probe_output *output, struct php_probed_frame *ret);
