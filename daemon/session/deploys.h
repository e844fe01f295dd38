/* Notices when a service starts another build of a program than it ran under that path before. It
 * has no clock of its own. What it knows is stored with the session, as hashes. */
#pragma once

#include "base/json.h"
#include "record/recording_context.h"
#include "store/marks.h"

#define DEPLOY_MARK_PREFIX "deploy:"

/* Beyond this, the program that was seen least lately is forgotten. */
#define DEPLOYS_MAX_PROGRAMS 256

struct known_program {
    uint64_t service, path;  /* hashes */
    uint64_t build, earlier; /* the newest, and the one before it or 0 */
    int64_t exec_ns;         /* of the newest, if that was seen */
    int64_t seen_ns;         /* 0 if only an earlier recording has seen it */
    int64_t marked_ns;       /* the last deploy that it showed; or 0 */
};

/* All zeroes is empty. */
struct deploys {
    VEC(struct known_program) programs;
    struct token_bucket marks;
    bool has_changed; /* for the owner to reset */
};

void deploys_free(struct deploys *deploys);

void deploys_describe(const struct deploys *deploys, json_object *array);
void deploys_parse(const json_object *array, struct deploys *deploys);

/* Drops the first marks of deploys, so that those never take over half of the room for marks. */
void deploys_trim_marks(struct catalog *marks);

/* Returns the name of the mark to put at the program's start, to be freed; or NULL. With
 * `is_whole_host`, what users run in their logins is no service. */
char *deploys_take(struct deploys *deploys, const struct running_program *program,
                   bool is_whole_host, int64_t now_ns);
