/* What debug files say about one module's addresses: the answer that a snapshot file carries, or
 * the resolver's if that knows more. */
#pragma once

#include "query/source.h"

struct consultation {
    struct debug_answer answer; /* without places, if there was nothing to ask */
    struct tree_file saved;     /* the answer's texts are in this or the next */
    struct buffer reply;
};

struct consult_request {
    const struct module *module; /* a MODULE_FILE */
    const struct image *image;
    bool wants_lines;
    const uint64_t *addresses; /* ascending, and in the file's own layout */
    size_t count;
    const struct observer *observer; /* may be NULL */
};

/* False if consult() would have nothing to say of any address. The request needs none. */
bool consult_may_help(const struct source *source, const struct consult_request *request);

/* From any thread. `ret` starts as all zeroes. A failure becomes the answer's obstacle. */
void consult(struct source *source, const struct consult_request *request,
             struct consultation *ret);
void consultation_free(struct consultation *consultation);

/* The file in which a snapshot carries an answer (docs/format.md): its path, which the caller
 * frees, and its contents. */
char *consult_saved_path(const struct consult_request *request);
void consult_save(const struct consult_request *request, const struct debug_answer *answer,
                  struct buffer *out);
