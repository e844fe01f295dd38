/* Finds the file that a mapping showed, with the contents that it had then, or says why not. */
#pragma once

#include <pthread.h>

#include "base/table.h"
#include "images/identity.h"

#define MAX_NEIGHBOURS 4

/* Other processes that have mapped files of the same device. Unused places are 0. */
struct neighbours {
    pid_t pids[MAX_NEIGHBOURS];
};

struct mapped_as {
    struct table_key key;
    struct file_id id;
};

/* For any number of threads. All zeroes but the id is ready for use. */
struct locator {
    char boot_id[BOOT_ID_BYTES];
    pthread_mutex_t lock;
    TABLE(struct mapped_as) probed;
};

struct location {
    struct subject subject; /* its descriptor is the caller's */
    bool through_process;   /* the process was still there to ask */
    /* Any mapping with the same device, inode and path that was made between these two instants
     * (CLOCK_MONOTONIC) is of the same contents. The span may be empty. */
    int64_t same_since_ns, same_until_ns;
    /* With that span: for how long the file has been unchanged, if perfd's own root has it under
     * the same path, so that it can be found without the process. Otherwise 0. */
    int64_t age_ns;
};

/* Waits for as long as the file system does. -ESTALE if the file was written to. */
int locate(struct locator *locator, const struct mapped_file *file,
           const struct neighbours *neighbours, struct location *ret, struct error *err);

/* The same, for one who only wants to read the file. Returns a descriptor. */
int locate_open(struct locator *locator, const struct mapped_file *file);

void locator_free(struct locator *locator);
