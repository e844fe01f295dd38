/* What the path of a cgroup says about its tasks: their systemd unit, and their container. Targets
 * and filters both match through this, so a name means the same in each. No file is read.
 *
 * Whoever has been given a cgroup can make any name below it. So only the outermost unit and the
 * outermost container count, and a container of an ordinary user is called NAME@UID. */
#pragma once

#include "base/cleanup.h"

#define CGROUP_NAME_BYTES 256
#define CONTAINER_ID_LENGTH 64
#define CONTAINER_SHORT_ID_LENGTH 12
#define CONTAINER_LEAST_ID_LENGTH 4 /* of what is typed */

/* The text is empty if there is none. */
struct cgroup_name {
    char text[CGROUP_NAME_BYTES];
};

/* From a path as /proc/PID/cgroup gives it, or a directory, with any slashes. To be freed; NULL if
 * it has a "..". */
char *cgroup_path_normalise(const char *given);

/* Whether `path` is, or lies below, a cgroup that the normalised pattern names. */
bool cgroup_path_matches(const char *pattern, const char *path);

bool unit_has_suffix(const char *name);

/* The service or scope; or for a cgroup that is in none, the innermost slice. */
struct cgroup_name cgroup_path_unit(const char *path);

/* The unit, or a slice above it, whose whole name matches the pattern. */
struct cgroup_name cgroup_path_match_unit(const char *pattern, const char *path);

/* The same for a word that may lack ".service", or name a template and so all of its instances. */
struct cgroup_name cgroup_path_find_unit(const char *word, const char *path);

struct cgroup_container {
    struct cgroup_name id; /* or for LXC and systemd-nspawn, which have none, its name */
    bool has_id;
    uint32_t user; /* in whose part of the hierarchy it is; 0 for the system's */
    size_t length; /* of the path up to the end of the container's own cgroup */
};

bool cgroup_path_container(const char *path, struct cgroup_container *ret);

/* In these, `name` is what the container's runtime calls it, and may be NULL or empty. */

/* That name, or else what the path has: a name, or a short id. */
struct cgroup_name container_shown_name(const char *path, const char *name);

enum container_match {
    CONTAINER_OTHER,
    CONTAINER_OF_USER, /* it would match, but is an ordinary user's and the pattern names none */
    CONTAINER_MATCHES,
};

/* `pattern` is for a name, or is the beginning of an id. Either may end in @UID. */
enum container_match container_match(const char *pattern, const char *path, const char *name);

/* `pod` is NAMESPACE/NAME, or NULL or empty. The pattern may leave out the namespace. */
bool pod_matches(const char *pattern, const char *pod);
