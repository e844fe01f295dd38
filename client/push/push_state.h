/* How far each session has been sent to one destination. It is locked while it is open, since two
 * senders would each send everything. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct push_state {
    int dir_fd, lock_fd;
    char *name, *path;
    json_object *sessions;
    bool is_changed;
};

#define PUSH_STATE_NONE ((struct push_state){-1, -1})

/* A NULL `directory` is the service's or the user's. It must be closed whatever the result. */
int push_state_open(struct push_state *state, const char *directory, const char *destination,
                    struct error *err);
void push_state_close(struct push_state *state);

/* One kind of profile of one session. */
struct push_stream {
    const json_object *session; /* as List describes it */
    const char *flag;           /* the parameter of Export that selects it; NULL for the samples */
    bool is_level;              /* it tells what is held at a window's end, and not what happened */
};

/* 0 if nothing of it was sent. A new session of an old name is new. */
int64_t push_state_get(const struct push_state *state, const struct push_stream *stream);
void push_state_set(struct push_state *state, const struct push_stream *stream, int64_t sent_usec);

/* Forgets the sessions that have been removed. */
void push_state_keep_only(struct push_state *state, const json_object *sessions);

int push_state_save(struct push_state *state, struct error *err);
