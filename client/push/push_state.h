/* How far each session has been sent to one destination. It is locked while it is open, since two
 * senders would each send everything. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct ledger {
    int dir_fd, lock_fd;
    char *name, *path;
    json_object *sessions;
    bool is_changed;
};

#define LEDGER_NONE ((struct ledger){-1, -1})

/* A NULL `directory` is the service's or the user's. It must be closed whatever the result. */
int ledger_open(struct ledger *ledger, const char *directory, const char *destination,
                struct error *err);
void ledger_close(struct ledger *ledger);

/* `session` is as List describes it. 0 if nothing of it was sent; a new one of an old name is new.
 */
int64_t ledger_get(const struct ledger *ledger, const json_object *session);
void ledger_set(struct ledger *ledger, const json_object *session, int64_t sent_usec);

/* Forgets the sessions that have been removed. */
void ledger_keep_only(struct ledger *ledger, const json_object *sessions);

int ledger_save(struct ledger *ledger, struct error *err);
