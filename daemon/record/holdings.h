/* What a session's processes hold now, by address. It belongs to the sample processor's thread.
 *
 * A holding is known from the moment of its take, so that it can be released while its sample still
 * waits to be unwound. It is stored with the next flush after that, and what is released before
 * then never is. Once stored it needs no stack, since a release names its take by a hash. */
#pragma once

#include "record/recording.h"

/* For one session: 256 GiB of resident memory, and for an ordinary user's, 16 GiB. */
#define HOLDINGS_MAX (1024 * 1024)
#define HOLDINGS_ORDINARY_MAX (64 * 1024)

struct holding {
    uint64_t key; /* its address; of resident memory, the number of its page */
    uint64_t bytes, site;
    int64_t taken_ns, taken_usec;
    /* When it was last known to be held. Resident memory has 0 until it has been looked up, since
     * nothing tells of its release, and most of it is released at once. */
    int64_t seen_ns;
    uint32_t task, stack; /* in the present slice, while it is HOLDING_TRACED */
    enum {
        HOLDING_WAITING,
        HOLDING_TRACED,
        HOLDING_STORED,
    } state;
    bool was_found;
};

/* The holdings of one event in one process. */
struct holder {
    struct holder_key {
        int32_t pid;
        uint32_t event;
    } key;
    TABLE(struct holding) all;
    bool has_unstored;
    int64_t moved_ns; /* a sample up to this may not find its holdings at their first addresses */

    /* For resident_memory.c. */
    struct page_check *check; /* that is under way, or NULL */
    bool is_sampled;          /* its pages are not the chosen ones */
    bool uses_mremap, has_shrunk;
    unsigned failures; /* of the last checks */
    int64_t checked_ns, due_ns, wholly_checked_ns;
    int64_t expected_bytes; /* its anonymous memory, if only what is known of has been released */
};

/* What a sample had taken, if its process ended before it was unwound. */
struct ended_take {
    struct ended_key {
        struct holder_key holder;
        int64_t taken_ns;
    } key;
    uint64_t bytes;
    int64_t ended_ns;
};

struct holdings {
    TABLE(struct holder) holders;
    TABLE(struct ended_take) ended;
    size_t count; /* of the holders' holdings */
};

struct holdings *recording_holdings(struct recording *recording);

/* NULL if the process has none. Holders move when one is added or ends. */
struct holder *holder_find(struct recording *recording, enum holding_event event, int32_t pid);

/* Without a release. */
void holder_drop(struct holdings *holdings, struct holder *holder);

/* Replaces what is at that key. Returns NULL, with a loss, if there is no room. */
struct holder *holdings_take(struct recording *recording, struct holder_key owner,
                             struct holding holding);

/* Gives a sample's task and stack to the holdings that it took, whose keys are `keys`. */
void holdings_trace(struct recording *recording, enum holding_event event, const uint64_t *keys,
                    size_t key_count, const struct modules *modules,
                    const struct sample_message *sample, const struct traced_stack *stack);

/* Of some bytes, or of all if that is more. The holder's last holding may then take its place. */
void holding_release(struct recording *recording, struct holder *holder, struct holding *holding,
                     uint64_t bytes, int64_t time_ns);

/* The process has exited, or called exec. */
void holdings_end_process(struct recording *recording, int32_t pid, int64_t time_ns);

/* Any but a move. */
void holdings_take_message(struct recording *recording, const struct holding_message *message,
                           int64_t time_ns);

/* The two steps of a sample of the heap: as it comes, and once it is unwound. */
void holdings_take_heap(struct recording *recording, const struct sample_message *sample);
void holdings_trace_heap(struct recording *recording, const struct modules *modules,
                         const struct sample_message *sample, const struct traced_stack *stack);

/* The rest is for the recording's slices. */

/* A slice that closes takes its ids along, so it also gets the holdings that are not yet seen. */
void holdings_store(struct recording *recording, bool closes);

/* The earliest instant at which a release may yet be stored, or INT64_MAX. */
int64_t holdings_earliest_ns(const struct holdings *holdings);

/* Drops those whose ids were of a slice that could not be written. */
void holdings_forget_slice(struct holdings *holdings);

void holdings_free(struct holdings *holdings);
