/* The steps from a session's settings to its first sample. */
#pragma once

#include "session/manager.h"

/* Checks that the target exists, puts it in words, and suggests a name for the session. */
int launch_resolve_target(struct session *session, char name[SESSION_NAME_BYTES],
                          struct warnings *warnings, struct error *err);

/* Looks the events up, and gives the settings their usual spellings. */
int launch_resolve_events(struct session *session, struct error *err);

/* For a session that is resumed, whose target was resolved long ago. */
void launch_find_tid_owners(struct session *session);

/* Begins to record into the session's directory, after whatever is there already. `gap_cause` says
 * why the time since then is missing. */
int launch_recording(struct manager *manager, struct session *session, const char *gap_cause,
                     struct warnings *warnings, struct error *err);
