/* Starts sessions: from the options that name targets, or for a command. */
#pragma once

#include "cli/command.h"
#include "lib/child.h"

/* Whether any option of `group` has set its parameter. */
bool launch_sets_any(const struct option_group *group, const json_object *parameters);

/* Adds to a list with commas the options of `group` that set one. */
void launch_append_flags(const struct option_group *group, struct buffer *out);

/* Whether Start's parameters name anything to record. */
bool launch_has_target(const json_object *parameters);

/* Makes what was parsed as a filter one of Start's parameters, if it is there. */
void launch_move_member(json_object *from, const char *name, json_object *to, const char *as);

/* Adds to Start's parameters what the settings imply. */
void launch_apply_settings(const struct invocation *invocation, json_object *parameters);

/* A session that lasts no longer than this run of perfctl records. */
struct launch {
    struct child child;
    json_object *which; /* parameters that name the session; NULL until it has started */
    sigset_t saved_mask;
};

#define LAUNCH_NONE ((struct launch){.child = CHILD_NONE})

/* Calls Start, and runs the invocation's program in the session if it has one. From then on,
 * signals are left to child_wait(). A program that cannot run leaves no session behind. */
int launch_begin(struct launch *launch, struct invocation *invocation, json_object *parameters,
                 struct error *err);

/* Calls Describe, Stop or Remove. `ret_reply` may be NULL. */
int launch_call(struct launch *launch, struct invocation *invocation, const char *method,
                json_object **ret_reply, struct error *err);

/* Waits for the program, and makes its exit status the invocation's. */
void launch_end(struct launch *launch, struct invocation *invocation);
