/* Tells of writes to JIT maps as they happen. A map's lines carry no times, so the sooner each is
 * read, the fewer samples lie between the two meanings of a reused address. */
#pragma once

#include "base/macro.h"

struct notifier;

/* `written` is called on the notifier's thread with a watch's number. Writes that come close
 * together are told as one. NULL if inotify cannot be had. */
struct notifier *notifier_new(void (*written)(void *context, int watch), void *context);

/* After this `written` is not called, but watches may still be added and removed. */
void notifier_stop(struct notifier *notifier);
void notifier_free(struct notifier *notifier);

/* The watch's number, which is the same for the same file, or -1. May wait for the file system. */
int notifier_add(struct notifier *notifier, int fd);
void notifier_remove(struct notifier *notifier, int watch);
