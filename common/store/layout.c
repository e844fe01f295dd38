#include "store/layout.h"

#include <stdio.h>

#include "base/text.h"

/* Of a compacted slice, which bounds the work of planning a query of it. */
#define MAX_EXTENT_USEC (DAY_USEC * 365 * 20)

static const char *const suffixes[LEVELS] = {".slice", ".samples", ".minutes", ".hours"};

static void format_path(struct slice_name name, const char *separator, const char *last,
                        char path[SLICE_PATH_BYTES]) {
    char extent[48] = "";
    if (name.level)
        snprintf(extent, sizeof(extent), "-%" PRIu64 "-%" PRId64, name.later_slices,
                 name.length_usec);
    snprintf(path, SLICE_PATH_BYTES, SLICES_DIR "/%010" PRIu64 "-%" PRId64 "-%" PRId64 "%s%s%s",
             name.sequence, name.start_usec, name.late_usec, extent, separator, last);
}

void slice_file_path(struct slice_name name, char path[SLICE_PATH_BYTES]) {
    format_path(name, "", name.is_directory ? "" : suffixes[name.level], path);
}

void slice_path(struct slice_name name, const char *file, char path[SLICE_PATH_BYTES]) {
    format_path(name, file ? "/" : "", file ?: "", path);
}

bool slice_name_parse(const char *text, struct slice_name *ret) {
    char copy[SLICE_PATH_BYTES], *rest = copy;
    snprintf(copy, sizeof(copy), "%s", text);
    char *suffix = strchrnul(copy, '.');
    struct slice_name name = {.is_directory = !suffix[0]};
    while (suffix[0] && !streq(suffix, suffixes[name.level]))
        if (++name.level == LEVELS)
            return false;
    *suffix = '\0';

    uint64_t numbers[5] = {};
    for (size_t i = 0; i < (name.level ? 5 : 3); i++)
        if (!rest || text_to_u64(strsep(&rest, "-"), 10, INT64_MAX / 4, &numbers[i]) < 0)
            return false;
    if (rest || (name.level && numbers[2] + numbers[4] > MAX_EXTENT_USEC))
        return false;
    name.sequence = numbers[0];
    name.start_usec = (int64_t)numbers[1];
    name.late_usec = (int64_t)numbers[2];
    name.later_slices = numbers[3];
    name.length_usec = (int64_t)numbers[4];
    *ret = name;
    return true;
}
