/* Sends an invocation's parameters to its command's method, and keeps the answer as its reply. The
 * first three can be a command's `run`. */
#pragma once

#include "cli/command.h"
#include "parse/window.h"

/* Calls the daemon. */
int ask_daemon(struct invocation *invocation, struct error *err);

/* The same, with the operand as the session's name if there is one. */
int ask_session(struct invocation *invocation, struct error *err);

/* Asks about the window of a recording: the session's, or the file's that -i names. */
int ask_query(struct invocation *invocation, struct error *err);

/* A query whose data goes to `path` ("-" is standard output), or with NULL into the reply. */
int ask_export(struct invocation *invocation, const char *path, struct error *err);

/* The time or the mark that `option` was given, in the invocation's open file, or else in the
 * session that `parameters` name; if they name none, they may afterwards. */
int ask_instant(struct invocation *invocation, json_object *parameters, const char *option,
                const char *text, int64_t *ret_usec, struct error *err);

/* Describes the session that would answer a query with these parameters. If they name a service,
 * that is HOST_SESSION, and the reply has their name as "service". `observer` may be NULL. */
int ask_describe(struct invocation *invocation, const json_object *parameters,
                 const struct observer *observer, json_object **ret_reply, struct error *err);

/* For a series of queries: names the described session, and a service as a filter of it, for which
 * an idle window is then no error. */
void ask_pin_session(json_object *parameters, const json_object *described);

/* For a described session whose target matches nothing: adds to the array `names` what is running
 * under a near name, and appends a sentence that lists those, if there are any. */
void ask_near_targets(const json_object *session, json_object *names, struct buffer *sentence);

/* Any call to the daemon. */
int ask_method(struct invocation *invocation, const char *method, json_object *parameters,
               json_object **ret_reply, struct error *err);

/* For a method that answers without end: gives each reply to `take`, until that returns other than
 * 0, which is then the result. */
int ask_stream(struct invocation *invocation,
               int (*take)(struct invocation *invocation, json_object *reply, struct error *err),
               struct error *err);

/* The steps of a query, for a command that has an `ask` of its own. */

int ask_observed(struct invocation *invocation, const char *method, json_object *parameters,
                 const struct observer *observer, json_object **ret_reply, struct error *err);
/* A NULL `path` stands for all that -i named, merged. */
int ask_open(struct invocation *invocation, const char *path, const struct observer *observer,
             struct source **ret, struct error *err);
struct window_text ask_window_text(const struct invocation *invocation);

/* Sets the window in `parameters`, with the recording chosen as for ask_instant(). */
int ask_window(struct invocation *invocation, const struct window_request *request,
               json_object *parameters, struct error *err);
