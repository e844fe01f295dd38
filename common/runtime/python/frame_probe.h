/* The probe that copies a thread's Python frames, and the records that it outputs, leaf first.
 *
 * The allocator soon gives the addresses of a code object and of its strings to others, so
 * addresses do not tell two functions apart. Since 3.12 each code object has a number, and its
 * names are copied only when the probe first meets it. Before that they are copied every time. */
#pragma once

#include "runtime/python/str.h"

struct python_record {
    uint64_t code; /* 0 if this is no frame, but the end of a run of them */
    /* An address in the native frame of the eval loop that runs them; 0 if there is none. Up to
     * 3.10 each frame has its own, and a run is all of a thread's frames in one interpreter. */
    uint64_t anchor;
    bool is_torn; /* the run does not lead to where it must, so its frames are not to be believed */

    uint64_t instruction, globals;
    uint64_t lines_address;
    uint32_t stamp;          /* the code's number, or before 3.12 its first line */
    uint32_t interpreter_id; /* since each may count for itself */
    uint64_t file_address;
    struct python_str name, file;

    bool is_first_sight; /* the rest is there */
    struct cursor header, lines;
    uint64_t lines_bytes; /* of the whole table */
};

void python_probe_build(struct probe_builder *probe, const struct python_layout *layout,
                        uint64_t runtime);

/* `record` must hold the previous one, or zeroes. False at the end, or in the middle of a record.
 */
bool python_record_take(const struct python_layout *layout, struct cursor *output,
                        struct python_record *record);
