/* What debug files say about one module's addresses: the answer that a snapshot file carries, or
 * the resolver's if that knows more. */
#pragma once

#include "query/source.h"

#define NO_DEBUG_FILE_CAUSE                                                                        \
    "no debug information was found; install the debug symbols, build with -g, or use debuginfod"

struct debug_answer_source {
    struct debug_answer answer; /* without places, if there was nothing to ask */
    struct tree_file saved;     /* the answer's texts are in this or the next */
    struct buffer reply;
};

struct debug_lookup_request {
    const struct module *module; /* a MODULE_FILE */
    const struct image *image;
    bool wants_lines;
    const uint64_t *addresses; /* ascending, and in the file's own layout */
    size_t count;
    const struct observer *observer; /* may be NULL */
    bool takes_part;    /* of a snapshot file's answer, which then need not have every address */
    bool skips_symbols; /* as in a search */
};

/* The search for the request's files. `path` is the module's, without " (deleted)". */
struct debug_search debug_lookup_search(const struct debug_resolver *resolver,
                                        const struct debug_lookup_request *request,
                                        const char *path);

/* False if debug_lookup() would have nothing to say of any address. The request needs none. */
bool debug_lookup_may_help(const struct source *source, const struct debug_lookup_request *request);

/* From any thread. `ret` starts as all zeroes. A failure becomes the answer's obstacle. */
void debug_lookup(struct source *source, const struct debug_lookup_request *request,
                  struct debug_answer_source *ret);
void debug_answer_source_free(struct debug_answer_source *debug_answer_source);

/* The file in which a snapshot carries an answer (docs/format.md): its path, which the caller
 * frees, and its contents. */
char *debug_lookup_saved_path(const struct debug_lookup_request *request);
void debug_lookup_save(const struct debug_lookup_request *request,
                       const struct debug_answer *answer, struct buffer *out);
