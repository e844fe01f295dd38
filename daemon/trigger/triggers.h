/* Triggers: conditions on a session that, when they come true, have a snapshot of it kept. Any
 * thread may call any function; none but triggers_open_kept() waits for the disk. Replies are the
 * interface's.
 *
 * A trigger and its snapshots belong to whoever added it, and name their session rather than hold
 * it, so they outlast its restarts. */
#pragma once

#include "quota/query_process.h"
#include "session/manager.h"

struct triggers;

/* Reads what an earlier daemon left. Nothing fires until they are configured. */
int triggers_new(struct manager *manager, struct query_processes *queries, struct triggers **ret,
                 struct error *err);

/* After manager_configure(): makes the declared triggers match, and applies the caps. */
void triggers_configure(struct triggers *triggers, const struct config *config);

/* The job that evaluates them, to be opened once they are configured. */
struct timer_job *triggers_job(struct triggers *triggers);

/* Keeps the snapshots that are pending, with what has been recorded so far. Returns false if that
 * hangs; otherwise they may be freed, after the manager. */
bool triggers_close(struct triggers *triggers);
void triggers_free(struct triggers *triggers);

/* Of storing the last change: 0, -EINPROGRESS or another negative errno. */
int triggers_result(struct triggers *triggers);

int triggers_add(struct triggers *triggers, json_object *parameters, const struct caller *caller,
                 json_object *reply, struct error *err);
int triggers_remove(struct triggers *triggers, const char *name, const struct caller *caller,
                    json_object *reply, struct error *err);

/* With a NULL `session`, those of all. */
void triggers_list(struct triggers *triggers, const char *session, const struct caller *caller,
                   json_object *reply);
void triggers_list_kept(struct triggers *triggers, const char *session, const struct caller *caller,
                        json_object *reply);

/* Returns a descriptor for the snapshot's file. An `id` of 0 is the newest that is whole. */
int triggers_open_kept(struct triggers *triggers, int64_t id, const struct caller *caller,
                       json_object *reply, struct error *err);
int triggers_delete_kept(struct triggers *triggers, int64_t id, const struct caller *caller,
                         json_object *reply, struct error *err);
