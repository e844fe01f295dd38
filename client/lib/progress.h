/* A thread that attends a query. It draws the progress bar if standard error is a terminal, once
 * the query has taken half a second. On Ctrl-C, SIGTERM or SIGHUP it erases the bar, deletes the
 * unfinished file and lets the signal end the process, wherever the query is blocked; the daemon
 * cancels a call whose client has gone. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

struct monitor;

/* Blocks those signals in the calling thread, until monitor_stop(). */
int monitor_start(struct monitor **ret, struct error *err);
void monitor_stop(struct monitor *monitor);
DEFINE_AUTO(struct monitor *, monitor_stop)

/* These may be called from any thread. */

void monitor_progress(struct monitor *monitor, uint64_t done, uint64_t total);

/* Erases the bar for good, to make way for output. */
void monitor_hide(struct monitor *monitor);

/* Names the file to delete on a signal. */
void monitor_guard(struct monitor *monitor, const char *path);
