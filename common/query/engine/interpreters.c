#include "query/engine/interpreters.h"

#include <fnmatch.h>

#include "runtime/reader/runtimes.h"

/* A runtime also runs without any of its language's code, as when it starts or collects garbage. So
 * it takes a frame in its interpreter. HotSpot generates its own, and Ruby's and PHP's have no
 * names once they are stripped. */
static bool is_interpreter(enum language language, const char *name, bool is_unnamed,
                           bool has_generated_code) {
    static const char *const loops[LANGUAGES][3] = {
        [LANGUAGE_PYTHON] = {"_PyEval_EvalFrame*", "_TAIL_CALL_*"},
        [LANGUAGE_JAVASCRIPT] = {"Builtins_*"},
        [LANGUAGE_PHP] = {"execute_ex", "ZEND_*_HANDLER*"},
        [LANGUAGE_RUBY] = {"vm_exec*", "rb_vm_exec"},
    };
    for (const char *const *loop = loops[language]; *loop; loop++)
        if (fnmatch(*loop, name, 0) == 0)
            return true;
    return language == LANGUAGE_JAVA || language == LANGUAGE_JAVASCRIPT
               ? has_generated_code
               : language != LANGUAGE_PYTHON && is_unnamed;
}

/* A language for each location that is in the file of a runtime without frames; NULL if none is. */
static uint8_t *find_runtimes(const struct profile *profile) {
    uint8_t *languages = NULL;
    uint32_t dso = UINT32_MAX;
    enum language language = LANGUAGE_NATIVE;
    for (uint32_t id = 0; id < profile->locations.len; id++) {
        const struct code_location *location = profile_location(profile, id);
        if (location->flags & LOCATION_LANGUAGE)
            continue;
        if (TAKE(dso, location->dso) != location->dso)
            language = language_of_path(profile_text(profile, dso));
        if (!language || profile->metadata.languages & 1U << language)
            continue;
        languages = languages ?: xnew(uint8_t, profile->locations.len);
        languages[id] = (uint8_t)language;
    }
    return languages;
}

void interpreters_warn(struct profile *profile, const struct source *source) {
    AUTO_FREE uint8_t *languages = find_runtimes(profile);
    if (!languages)
        return;
    /* Paths also hold the stacks that a filter has rejected. */
    AUTO_FREE bool *has_path = xnew(bool, profile->paths.len);
    AUTO_FREE bool *has_location = xnew(bool, profile->locations.len);
    uint32_t generated = 0;
    vec_foreach(cell, &profile->cells)
        has_path[cell->key.stack] = true;
    for (uint32_t id = (uint32_t)profile->paths.len - 1; id > PATH_ROOT; id--) {
        if (!has_path[id])
            continue;
        has_path[profile_path(profile, id)->parent] = true;
        has_location[profile_path(profile, id)->location] = true;
        uint32_t flags = profile_path_flags(profile, id);
        generated |= flags & LOCATION_JIT ? flags : 0;
    }

    unsigned found = 0;
    for (uint32_t id = 0; id < profile->locations.len; id++) {
        const struct code_location *location = profile_location(profile, id);
        if (has_location[id] && languages[id] &&
            is_interpreter(languages[id], profile_text(profile, location->sym),
                           location->flags & LOCATION_UNNAMED, generated & LOCATION_UNNAMED))
            found |= 1U << languages[id];
    }
    for (enum language language = 0; language < LANGUAGES; language++)
        if (found & 1U << language)
            metadata_warn(&profile->metadata,
                          "Samples ran %s code, but %s that language's frames, so they show its "
                          "runtime's functions; %s",
                          language_name(language),
                          source->tree ? "the recording has none of" : "perf.data does not hold",
                          source->tree ? "it is from perf.data, an earlier perfd, or a session "
                                         "without stacks"
                                       : "perfctl attach and perfctl run record them");
}
