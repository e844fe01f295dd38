/* Separate debug files, and the lines and inlined calls of DWARF.
 *
 * Searching opens files and parses none; reading parses them and opens none. So the daemon can do
 * the first with privileges and the second in a sandbox, while perfctl does both in one process. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/md5.h"
#include "base/vec.h"
#include "elf/image.h"

/* Of entries within entries in DWARF, and so of the frames at one address. */
#define DEBUG_MAX_DEPTH 1024
#define DEBUG_MAX_SPLIT_BYTES (4 * GIB)
#define DEBUGINFOD_LIMIT_SECONDS 60

/* Each does all that those before it do. */
enum probe_depth {
    PROBE_LINKS,
    PROBE_LINES,
    PROBE_CONTENTS,
    PROBE_CRC
};

/* Plain bytes, fit to cross a pipe. `alt` is the supplement that dwz moved shared entries to. One
 * of DWARF 5 has a checksum in place of a build id. */
struct debug_traits {
    struct build_id build_id, alt_id;
    struct debug_link link;
    char alt_path[1024];
    uint32_t crc;
    uint8_t has_symbols, has_lines, has_splits;
};

/* Parses the file `fd`, and appends what it finds. Returns 0 or a negative errno. */
typedef int debug_parser(int fd, const void *argument, struct buffer *out);

/* Runs a parser where it can do no harm. What it appends is untrusted. */
typedef int debug_confiner(debug_parser *parser, int fd, const void *argument, struct buffer *out);

/* -ENOEXEC if it is no ELF file. Without `confine`, this process parses it. */
int debug_probe(debug_confiner *confine, int fd, enum probe_depth depth, struct debug_traits *ret);

struct debug_search {
    const char *path; /* of the file of code, as it was mapped */
    struct build_id build_id;
    struct debug_link link;
    bool wants_lines;
    const uint64_t *addresses; /* as for debug_read(); they decide which .dwo files are wanted */
    size_t count;

    /* Whose debug files are believed, beside root's and this process's user's: the owner of the
     * file of code, if that is `code_fd`, or is still at `path` with the key `table_key`. */
    int code_fd;           /* or -1 */
    const char *table_key; /* or NULL */
    bool trusts_anyone;

    bool is_restricted; /* to the files that the user `uid` could read; see audience.h */
    uid_t uid;

    int root_fd;               /* a process's root to look under before this one's, or -1 */
    const char *symfs, *cache; /* a tree to look in first, and perf's build-id cache; or NULL */
    bool debuginfod;

    debug_confiner *confine; /* may be NULL */
    bool wants_code;         /* the file of code itself or a copy of it, and no debug file */
    bool skips_symbols; /* it wants only lines, and a large file's symbols take longer than those */
};

struct debug_files {
    int fd, alt_fd;        /* -1 for none */
    bool has_lines;        /* that can be read; never set unless they were wanted */
    struct error obstacle; /* why less was found than was wanted; empty if there is just no file */
    VEC(struct buffer) splits; /* the contents of .dwo and .dwp files, which can be thousands */
    bool skips_symbols;        /* as in the search */
};

/* Waits for as long as the file systems do. */
void debug_find(const struct debug_search *search, struct debug_files *ret);
void debug_files_close(struct debug_files *files);

/* False if the kernel's caches show that debug_find() would find nothing. Never waits. */
bool debug_may_find(const struct debug_search *search);

/* Runs debuginfod-find, without capabilities. Returns a descriptor of what it fetched, or -ENOENT
 * if no server has the file. */
int debuginfod_fetch(const struct build_id *id, struct error *err);

/* Fails unless the environment names a server. */
int debuginfod_check(struct error *err);

/* Appends the directory and the name of each .dwo file that the search's addresses need. */
int debug_list_splits(int fd, const void *search, struct buffer *out);

/* Appends an answer about `addresses`, which ascend, and are in the file's own layout. */
void debug_read(const struct debug_files *files, const uint64_t *addresses, size_t count,
                struct buffer *out);

/* Texts are ids in the answer, and 0 is the empty one. Names are as in the file, so mangled. */
struct debug_frame {
    uint32_t function, file, line;
    uint32_t first_line; /* where the function is declared; 0 if that is not known */
};

struct debug_place {
    uint32_t symbol;
    uint32_t first_frame, frame_count; /* outermost first; each is at its call of the next */
    /* The function that the call at this address names. If the address is in folded code, pairs
     * follow: another of its functions, and one that that calls anywhere. Joined as in folded.h. */
    uint32_t calls;
};

/* Of a source file, as it was compiled. */
struct debug_checksum {
    uint32_t file;
    struct md5 md5;
};

struct debug_answer {
    const char *obstacle;
    bool has_lines;
    VEC(const char *) texts;
    VEC(struct debug_place) places; /* one for each address */
    VEC(struct debug_frame) frames;
    VEC(struct debug_checksum) checksums; /* of some of the frames' files */
};

/* Checks `data` like any other input, and borrows it. `answer` starts as all zeroes, and must be
 * freed whatever the result. */
int debug_answer_parse(struct debug_answer *answer, const void *data, size_t size_bytes,
                       size_t count, struct error *err);
void debug_answer_put(const struct debug_answer *answer, struct buffer *out);
void debug_answer_free(struct debug_answer *answer);
