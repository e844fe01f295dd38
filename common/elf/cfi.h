/* Unwind rules, as an image hands them to the unwinder.
 *
 * A rule is a short program that turns a frame's registers into its caller's. It reads the old
 * registers throughout, and those that it does not set keep their values. The stack pointer becomes
 * the canonical frame address (CFA) unless it is set. Registers have their DWARF numbers.
 *
 * Rules come from untrusted files. The only promise is that RULE_END comes within RULE_MAX_OPS. */
#pragma once

#include "elf/image.h"
#include "machine/instruction.h"

#define RULE_MAX_OPS 256
#define RULE_REGISTERS MACHINE_REGISTERS

/* The numbers are part of the table format. */
enum rule_code {
    RULE_END,
    RULE_ROOT,     /* there is no caller */
    RULE_UNUSABLE, /* there is a caller, but no way to find it */
    RULE_SIGNAL,   /* the caller was interrupted, so its address is not a return address */
    RULE_CFA,      /* CFA = register + value */
    RULE_SAVED,    /* register = the word at CFA + value */
    RULE_POP_CFA,
    RULE_POP_REGISTER,
    RULE_PUSH_VALUE,
    RULE_PUSH_REGISTER, /* register + value */
    RULE_PUSH_CFA,
    RULE_PICK, /* pushes a copy of the item `value` below the top */
    RULE_DROP,
    RULE_SWAP,
    RULE_LOAD, /* replaces the top with the `value` bytes that it points to */
    /* These replace the top two items with one. The top is the right operand. */
    RULE_ADD,
    RULE_SUBTRACT,
    RULE_MULTIPLY,
    RULE_AND,
    RULE_OR,
    RULE_XOR,
    RULE_SHIFT_LEFT,
    RULE_SHIFT_RIGHT,
    RULE_COMPARE, /* signed; 1 if the outcome is among the RULE_IF bits of `value`, else 0 */
    /* These come last in a rule, and say where the frame pointer points during a call. */
    RULE_OWN_RECORD,     /* to this frame's record of its caller */
    RULE_CALLERS_RECORD, /* to its caller's, as it has made none */
    /* It calls on another stack than it was called on, where its record is. With a value, the word
     * that far above the stack pointer leads to older frames on this stack. */
    RULE_SWITCH,
};

enum {
    RULE_IF_LESS = 1,
    RULE_IF_EQUAL = 2,
    RULE_IF_GREATER = 4
};

struct rule_op {
    uint16_t code;
    uint16_t reg;
    int32_t value;
};

/* NULL if no rule covers `offset`. The rule lives as long as the image. */
const struct rule_op *image_find_rule(struct image *image, uint64_t offset);

/* Random, so it tells an image from an earlier one that had the same place in memory. */
uint64_t image_serial(const struct image *image);

/* For the makers of rules in this folder. */
struct elf_file;
struct rule;

/* NULL for an architecture that has no rules. */
const struct machine *rules_machine(const struct elf_file *file);

/* The rule of the code that a signal handler returns to, on x86-64. */
void rule_add_signal_frame(struct rule *rule);
