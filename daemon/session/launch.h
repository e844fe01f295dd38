/* The steps from a session's settings to its first sample. */
#pragma once

#include "session/manager.h"

/* Checks that the target exists, puts it in words, and suggests a name for the session. */
int launch_resolve_target(struct session *session, char name[SESSION_NAME_BYTES],
                          struct warnings *warnings, struct error *err);

/* Looks the events up, and gives the settings their usual spellings. */
int launch_resolve_events(struct session *session, struct error *err);

/* Begins to record into the session's directory, which is open. */
int launch_recording(struct manager *manager, struct session *session, struct warnings *warnings,
                     struct error *err);
