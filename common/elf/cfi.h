/* CFI rules, as an image hands them to the unwinder.
 *
 * A rule is a short program that turns a frame's registers into its caller's. It reads the old
 * registers throughout, and those that it does not set keep their values. The stack pointer becomes
 * the canonical frame address (CFA) unless it is set. Registers have their DWARF numbers.
 *
 * Rules come from untrusted files. The only promise is that CFI_END comes within CFI_MAX_OPS. */
#pragma once

#include "elf/image.h"
#include "machine/instruction.h"

#define CFI_MAX_OPS 256
#define CFI_REGISTERS MACHINE_REGISTERS

/* The numbers are part of the table format. */
enum cfi_code {
    CFI_END,
    CFI_ROOT,     /* there is no caller */
    CFI_UNUSABLE, /* there is a caller, but no way to find it */
    CFI_SIGNAL,   /* the caller was interrupted, so its address is not a return address */
    CFI_CFA,      /* CFA = register + value */
    CFI_SAVED,    /* register = the word at CFA + value */
    CFI_POP_CFA,
    CFI_POP_REGISTER,
    CFI_PUSH_VALUE,
    CFI_PUSH_REGISTER, /* register + value */
    CFI_PUSH_CFA,
    CFI_PICK, /* pushes a copy of the item `value` below the top */
    CFI_DROP,
    CFI_SWAP,
    CFI_LOAD, /* replaces the top with the `value` bytes that it points to */
    /* These replace the top two items with one. The top is the right operand. */
    CFI_ADD,
    CFI_SUBTRACT,
    CFI_MULTIPLY,
    CFI_AND,
    CFI_OR,
    CFI_XOR,
    CFI_SHIFT_LEFT,
    CFI_SHIFT_RIGHT,
    CFI_COMPARE, /* signed; 1 if the outcome is among the RULE_IF bits of `value`, else 0 */
    /* These come last in a rule, and say where the frame pointer points during a call. */
    CFI_OWN_RECORD,     /* to this frame's record of its caller */
    CFI_CALLERS_RECORD, /* to its caller's, as it has made none */
    /* It calls on another stack than it was called on, where its record is. With a value, the word
     * that far above the stack pointer leads to older frames on this stack. */
    CFI_SWITCH,
};

enum {
    CFI_IF_LESS = 1,
    CFI_IF_EQUAL = 2,
    CFI_IF_GREATER = 4
};

struct cfi_op {
    uint16_t code;
    uint16_t reg;
    int32_t value;
};

/* NULL if no rule covers `offset`. The rule lives as long as the image. */
const struct cfi_op *image_find_cfi(struct image *image, uint64_t offset);

/* Random, so it tells an image from an earlier one that had the same place in memory. */
uint64_t image_serial(const struct image *image);

/* For the makers of CFI rules in this folder. */
struct elf_file;
struct cfi;

/* NULL for an architecture that has no CFI. */
const struct machine *cfi_machine(const struct elf_file *file);

/* The rule of the code that a signal handler returns to, on x86-64. */
void cfi_add_signal_frame(struct cfi *cfi);
