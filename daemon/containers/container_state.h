/* Reads what a container is called from its runtime's own files: those of Docker, containerd, CRI-O
 * and podman. It asks no socket, and waits for as long as the file systems do.
 *
 * The files are untrusted. One is read only if it is a regular file of the container's user, an
 * ordinary user's only below their home and through no link, and only a plain name is taken. */
#pragma once

#include "kernel/cgroup_path.h"

#define CONTAINER_MAX_NAME_LENGTH 128
#define CONTAINER_STATE_MAX_BYTES (8 * MIB)
#define CONTAINER_USER_STATE_MAX_BYTES MIB

struct container_question {
    const char *root; /* "" but in tests */
    const char *id;
    uint32_t user;    /* whose runtime made it */
    const char *home; /* of an ordinary user, or NULL */
    bool is_in_pod;   /* by its cgroup; elsewhere, an image's labels could claim any pod */
};

/* Each text is empty if it is not known. */
struct container_names {
    struct cgroup_name container, pod;
};

struct container_names container_state_read(const struct container_question *question);
