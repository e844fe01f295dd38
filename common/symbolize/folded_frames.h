/* The last step of symbolization, for frames in code that several functions were folded into. Which
 * of them ran depends on the frame's caller, whose debug information names the function that it
 * calls. Where that is not known, the frame keeps the title that lists them all. */
#pragma once

#include "symbolize/debug_details.h"

/* The caller sets those up to `first`, and leaves the rest zero. Addresses are known by their ids.
 */
struct folded_frames {
    uint32_t *of_address; /* locations */
    size_t address_count;
    const struct details *first; /* which gave them */

    struct details calls;
    VEC(struct folded_caller) callers; /* by address */
    TABLE(struct folded_group) groups;
    TABLE(struct folded_choice) choices;
    bool lost_lines;
};

/* Whether a location, which may be a chain, stands for several functions. */
static inline bool location_is_folded(const struct profile *profile, uint32_t location) {
    return !(location & LOCATION_ID_IS_CHAIN) &&
           title_is_folded(profile, profile_location(profile, location)->sym);
}

/* Has the call site at an address looked up, by folded_frames_ask(). */
void folded_frames_offer(struct folded_frames *frames, uint32_t address, uint64_t module,
                         uint64_t offset);
int folded_frames_ask(struct folded_frames *frames, struct error *err);

/* Whether any address that was offered is in a file with debug information. */
bool folded_frames_have_lines(const struct folded_frames *frames);

/* Replaces the address of each node with its location. */
void folded_frames_name(struct folded_frames *frames, const struct stacks *stacks,
                        uint32_t *of_node);

void folded_frames_free(struct folded_frames *frames);
