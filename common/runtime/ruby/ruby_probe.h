/* The probe for Ruby, and how to read its output.
 *
 * The collector frees and moves objects, so an address does not say which code a frame runs. Each
 * definition of a method has a serial number that is never used again, and with it the address of
 * a body of code does. The probe describes such a frame, with its names, the first time that it
 * sees it. Code that belongs to no method, or that eval made, it describes every time. */
#pragma once

#include "runtime/ruby/process.h"

/* The beginning of a String. */
struct ruby_text {
    uint64_t flags; /* 0 if there is no object */
    const char *bytes;
    size_t size_bytes;
};

struct ruby_description {
    /* If the frame has a method entry. */
    uint64_t method_flags, serial, c_function;
    uint64_t owner_flags;
    uint64_t class_flags; /* of the owner, or of the object whose singleton class it is */
    struct ruby_text name, class_path;

    /* If it has an iseq. */
    uint64_t iseq_flags, body_address;
    const uint8_t *body; /* ruby_body_bytes() of it */
    struct ruby_text label, path;
    struct cursor lines, ranks; /* their beginnings, at the first sight of the body */
};

struct ruby_frame {
    uint64_t pc, iseq, flags;
    uint64_t method, serial, body; /* each 0 if it has none */
    uint64_t outer_flags;          /* without a method, of the outermost environment */
    bool is_transient;             /* only its description identifies its code */
    struct cursor description;     /* empty if the probe has seen its code before */
};

void ruby_probe_build(struct probe_builder *probe, const struct ruby *ruby);

/* The output is the address of something on the context's C stack, and then its frames, leaf first.
 * It is empty for a thread that has no context. */
bool ruby_frame_take(struct cursor *probed, const struct ruby_layout *layout,
                     struct ruby_frame *ret);

bool ruby_description_take(struct cursor *cursor, const struct ruby_layout *layout,
                           const struct ruby_frame *frame, struct ruby_description *ret);

/* Appends the description that the probe would give now. */
void ruby_describe_now(struct runtime_process *process, const struct ruby_frame *frame,
                       struct buffer *out);
