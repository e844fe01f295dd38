/* Copies what is new in one process's JIT map, or else its jitdump file, to its log. For one thread
 * at a time, which may be held up for as long as the process's file system likes. */
#pragma once

#include "maps/address_space.h"
#include "runtime/eviction.h"
#include "runtime/jit_dump.h"
#include "runtime/perf_map_open.h"
#include "writer/shared_file.h"

struct jit_tail {
    struct jit_place place;
    int64_t exec_ns; /* a map from before this is the previous program's; 0 if unknown */

    /* The caller's. */
    struct shared_file *log;
    uint64_t max_bytes;       /* of the log */
    size_t user_memory_bytes; /* what all maps of the process's user take */

    const char *given_up;    /* the limit that was reached; static, or NULL */
    uint64_t given_up_bytes; /* `max_bytes` at the time */
    const char *problem;     /* the last that was logged; static */

    int map_fd;
    struct stat seen;    /* the map, when it had last been read to its end */
    uint64_t position;   /* in the map */
    struct buffer last;  /* the bytes before that, by which a rewrite is noticed */
    uint64_t read_bytes; /* in all */
    bool in_long_line, rewritten;
    bool opened; /* `map_fd` is new; for the caller to clear */
    int64_t looked_ns;

    /* A writer that buffers stops in the middle of a line. Its next lines may then be of any code
     * since that write, and the one that was cut may be from before. */
    bool buffering;
    int64_t flushed_ns, cut_ns;

    struct space *covered; /* by the lines so far */
    size_t covering_lines;
    bool assume_reuse; /* `covered` is not the whole truth */

    int64_t begun_ns, written_ns; /* this edition's first and last write, at the latest */
    bool is_probed;               /* and so the caller is to add the sampled addresses to these: */
    struct probes probes;

    /* The two files may call the same code differently, so the first to have a line serves alone.
     */
    enum {
        SERVED_BY_NONE,
        SERVED_BY_MAP,
        SERVED_BY_DUMP
    } served;
    struct jit_dump_name announced; /* the caller's to set, and freed once it is open */
    int dump_fd;
    struct jit_dump dump;

    /* For the caller to take: the instants at which an address may have changed its name. */
    VEC(int64_t) turns;
};

struct jit_tail jit_tail_of(int32_t pid, int64_t alive_ns, int64_t exec_ns);

/* Lets go of everything but the log. */
void jit_tail_close(struct jit_tail *tail);

size_t jit_tail_memory_bytes(const struct jit_tail *tail);

void jit_tail_log_text(struct jit_tail *tail, enum jit_record_type type, int64_t time_ns,
                       const char *text);

/* Reads all that was written before `now_ns`. `ended_ns` is the time of the process's exit or next
 * exec, or INT64_MAX. False if lines were left unread for want of room. */
bool jit_tail_look(struct jit_tail *tail, int64_t now_ns, int64_t ended_ns);
