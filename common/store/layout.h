/* The names and numbers of docs/format.md that the writer and the reader share. */
#pragma once

#include "base/clock.h"

#define SESSION_FILE "session.json"
#define MARKS_FILE "marks"
#define IMPORT_FILE "import.json"
#define IMAGES_DIR "images"
#define DEBUG_DIR "debug" /* only in snapshot files */
#define SLICES_DIR "slices"
#define SLICE_SUFFIX ".slice"

/* The files in the directory of a slice of format 1. */
#define TASKS_FILE "tasks"
#define CPU_FILE_PREFIX "cpu-"

#define STORE_MAX_CPUS 8192
/* The CPU of imported samples that do not say which CPU they ran on. */
#define STORE_NO_CPU UINT16_MAX

/* Nothing in a slice is this much later than its start. */
#define STORE_SLICE_USEC (60 * USEC_PER_SEC)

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
};

#define WALL_HAS_WAKERS 1 /* a flag of RECORD_WALL */

struct slice_name {
    uint64_t sequence;
    int64_t start_usec;
    int64_t late_usec; /* how much older than its start a sample in it may be */
    bool is_directory; /* it has format 1 */
};

/* Whether the slice can hold anything of a window. */
static inline bool slice_may_meet(const struct slice_name *name, int64_t since_usec,
                                  int64_t until_usec) {
    return name->start_usec - name->late_usec < until_usec &&
           name->start_usec + STORE_SLICE_USEC > since_usec;
}

#define SLICE_PATH_BYTES 96

/* The path from the session's directory to a slice: a file, or with `is_directory` a directory. */
void slice_file_path(struct slice_name name, char path[SLICE_PATH_BYTES]);

/* The path to the directory of a slice of format 1, or to `file` in it if that is not NULL. */
void slice_path(struct slice_name name, const char *file, char path[SLICE_PATH_BYTES]);

bool slice_name_parse(const char *text, struct slice_name *ret);

/* Added to the kind of a module. */
#define MODULE_IS_OWN 64
