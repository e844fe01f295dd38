/* A JIT map, /tmp/perf-PID.map, and the log in which a recording keeps what was read from one and
 * when (docs/format.md). Instants are CLOCK_MONOTONIC. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define JIT_PATH_FORMAT "/tmp/perf-%" PRId32 ".map"
#define JIT_KEY_PREFIX "jit-"
#define JIT_MAP_MAX_BYTES (512 * MIB)
#define JIT_LINE_MAX_BYTES (256 * KIB)

/* What makes the runtime in the mapped file `path` write a map; NULL if it is no known runtime. */
const char *jit_advice_for(const char *path);
#define JIT_JAVA_ADVICE                                                                            \
    "run jcmd PID Compiler.perfmap, or start Java with -XX:+UnlockDiagnosticVMOptions "            \
    "-XX:+DumpPerfMapAtExit"
#define JIT_GENERAL_ADVICE "if the program's JIT compiler can write a perf map, turn that on"

struct jit_line {
    uint64_t start, size_bytes;
    const char *name;
};

/* Takes the next line of the form "START SIZE NAME" from `text`, and passes over any others. Ends
 * the name with a NUL in place. False when only an unfinished line is left, which stays there. */
bool jit_line_next(char **text, const char *end, struct jit_line *ret);

/* The numbers are stored. */
enum jit_record_type {
    JIT_APPENDED = 1,
    JIT_REWRITTEN, /* as JIT_APPENDED, at the start of a file that replaces all before it */
    JIT_PROBLEM,
    JIT_PARENT,
    JIT_REPLACED, /* lines whose ranges came to hold other code; their names mean nothing */
};

struct jit_record {
    enum jit_record_type type;
    int64_t since_ns, until_ns; /* lines were written between the two; a fork was at the second */
    struct cursor body;         /* lines, or one string: the problem, or the parent's key */
};

void jit_line_put(struct buffer *body, const struct jit_line *line);
bool jit_line_take(struct cursor *body, struct jit_line *ret);

void jit_record_put(struct buffer *log, const struct jit_record *record);

/* False at the end of the log, or of its undamaged part. */
bool jit_record_take(struct cursor *log, struct jit_record *ret);
