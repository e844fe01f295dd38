/* The names and numbers of docs/format.md that the writer and the reader share. */
#pragma once

#include <string.h>

#include "base/clock.h"

#define SESSION_FILE "session.json"
#define MARKS_FILE "marks"
#define IMPORT_FILE "import.json"
#define IMAGES_DIR "images"
#define DEBUG_DIR "debug" /* only in snapshot files */
#define SLICES_DIR "slices"

/* The files in the directory of a slice of format 1. */
#define TASKS_FILE "tasks"
#define CPU_FILE_PREFIX "cpu-"

#define STORE_MAX_CPUS 8192
/* The CPU of imported samples that do not say which CPU they ran on. */
#define STORE_NO_CPU UINT16_MAX

/* Nothing in a slice, as it was recorded, is this much later than its start. */
#define STORE_SLICE_USEC (60 * USEC_PER_SEC)

/* A module's key is the name of its table in IMAGES_DIR, or ends with this and that name. */
#define KEY_NAME_SEPARATOR '='

static inline const char *table_name_of_key(const char *key) {
    const char *separator = strchr(key, KEY_NAME_SEPARATOR);
    return separator ? separator + 1 : key;
}

enum record_type {
    RECORD_START = 1,
    RECORD_COVERED,
    RECORD_EVENTS,
    RECORD_MODULES,
    RECORD_TASKS,
    RECORD_FRAMES,
    RECORD_STACKS,
    RECORD_EXIT,
    RECORD_LOSS,
    RECORD_MARK = 11,
    RECORD_COUNTERS,
    RECORD_PLACES,
    RECORD_INTERVAL,
    RECORD_WALL,
    RECORD_VACANT,
    RECORD_DAMAGE,
    RECORD_GAP,
    RECORD_TITLES,
    RECORD_WAKEUP,
    RECORD_OWNERS,
    RECORD_CGROUPS,
    RECORD_READING,
    RECORD_DEATH,
    RECORD_HELD,
    RECORD_HOLDING_GAP,
    RECORD_PROCESSES,
    RECORD_SIZE,
};

#define DEATH_IS_OOM_KILL 1 /* a flag of RECORD_DEATH */
#define SIZE_HAS_ENDED 1    /* a flag of RECORD_SIZE */
#define WALL_HAS_WAKERS 1   /* a flag of RECORD_WALL */

/* What a slice holds. The numbers are stored. */
enum slice_level {
    LEVEL_RECORDED,
    LEVEL_SAMPLES, /* all that several recorded slices held */
    LEVEL_MINUTES, /* totals, in place of one of those */
    LEVEL_HOURS,   /* totals of several of either; it stands beside them, and outlasts them */
    LEVELS,
};

/* The time that each of its totals is for; 0 if it has single samples. */
static inline int64_t level_resolution_usec(enum slice_level level) {
    return level == LEVEL_HOURS ? HOUR_USEC : level == LEVEL_MINUTES ? MINUTE_USEC : 0;
}

/* The same for its totals by task, which single samples have too once they are compacted. */
static inline int64_t level_step_usec(enum slice_level level) {
    return level_resolution_usec(level) ?: USEC_PER_SEC;
}

struct slice_name {
    uint64_t sequence;
    int64_t start_usec;
    int64_t late_usec; /* how much older than its start a sample in it may be */
    bool is_directory; /* it has format 1 */
    enum slice_level level;
    /* These two are 0 in a recorded slice. */
    uint64_t later_slices; /* how many sequence numbers after its own it stands for */
    int64_t length_usec;
};

static inline uint64_t slice_last_sequence(const struct slice_name *name) {
    return name->sequence + name->later_slices;
}

/* All that a slice holds is at or after the first of these instants, and before the second. */
static inline int64_t slice_since_usec(const struct slice_name *name) {
    return name->start_usec - name->late_usec;
}

static inline int64_t slice_until_usec(const struct slice_name *name) {
    return name->start_usec + (name->level ? name->length_usec : STORE_SLICE_USEC);
}

/* Whether the slice can hold anything of a window. */
static inline bool slice_may_meet(const struct slice_name *name, int64_t since_usec,
                                  int64_t until_usec) {
    return slice_since_usec(name) < until_usec && slice_until_usec(name) > since_usec;
}

#define SLICE_PATH_BYTES 144

/* The path from the session's directory to a slice: a file, or with `is_directory` a directory. */
void slice_file_path(struct slice_name name, char path[SLICE_PATH_BYTES]);

/* The path to the directory of a slice of format 1, or to `file` in it if that is not NULL. */
void slice_path(struct slice_name name, const char *file, char path[SLICE_PATH_BYTES]);

bool slice_name_parse(const char *text, struct slice_name *ret);

/* Added to the kind of a module. */
#define MODULE_IS_OWN 64
