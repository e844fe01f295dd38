/* What is kept of a script: its name, its lines and the classes of its methods. */
#pragma once

#include "runtime/v8/source_index.h"

/* A longer script has neither lines nor classes. */
#define V8_MAX_SOURCE_CHARACTERS (12 * MIB)

/* The first word of each key in the cache. The second is the thread. */
enum v8_cached {
    V8_CACHED_SCRIPT,
    V8_CACHED_LAST_SCRIPT, /* a pointer to the last one with an id */
    V8_CACHED_FUNCTION,
    V8_CACHED_TABLE, /* found only through its function */
    V8_CACHED_NO_CODE,
};

struct v8_script {
    const char *name;
    bool has_source;
    int32_t line_offset;
    uint32_t line_count, method_count;
    const uint32_t *line_ends;
    const struct v8_method *methods;
    const char *class_names;
};

/* The script with that id, which is read from `address` unless it is cached. NULL if it has gone.
 */
const struct v8_script *v8_script(struct runtime_process *process, int32_t tid, uint64_t address,
                                  int32_t id);

/* While a debugger or coverage is on, a function of V8 11 points to a DebugInfo in place of its
 * script. This gives the script for such an object, and 0 for a script. */
uint64_t v8_script_behind(struct runtime_process *process, uint64_t object);

/* 0 if it is not known. `script` may be NULL, here and below. */
uint32_t v8_script_line(const struct v8_script *script, uint32_t position);

/* Of the function that starts there, or NULL. */
const char *v8_script_class(const struct v8_script *script, uint32_t position);

/* False only if the source can be read, and lacks the text near that position. */
bool v8_source_may_have(struct runtime_process *process, uint64_t address, uint32_t position,
                        const char *text);
