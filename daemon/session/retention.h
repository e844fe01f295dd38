/* The manager's own thread. It sleeps for good while no session records. */
#pragma once

#include "session/manager.h"

/* `context` is the manager. */
void *retention_run(void *context);

/* Makes it look at the sessions again. Never blocks. */
void retention_wake(void *manager);
