#include "store/layout.h"

#include <stdio.h>

#include "base/text.h"

static void format_path(struct slice_name name, const char *separator, const char *last,
                        char path[SLICE_PATH_BYTES]) {
    snprintf(path, SLICE_PATH_BYTES, SLICES_DIR "/%010" PRIu64 "-%" PRId64 "-%" PRId64 "%s%s",
             name.sequence, name.start_usec, name.late_usec, separator, last);
}

void slice_file_path(struct slice_name name, char path[SLICE_PATH_BYTES]) {
    format_path(name, "", name.is_directory ? "" : SLICE_SUFFIX, path);
}

void slice_path(struct slice_name name, const char *file, char path[SLICE_PATH_BYTES]) {
    format_path(name, file ? "/" : "", file ?: "", path);
}

bool slice_name_parse(const char *text, struct slice_name *ret) {
    char copy[SLICE_PATH_BYTES], *rest = copy;
    uint64_t numbers[3];
    snprintf(copy, sizeof(copy), "%s", text);
    char *suffix = strchrnul(copy, '.');
    bool is_directory = !streq(suffix, SLICE_SUFFIX);
    if (!is_directory)
        *suffix = '\0';
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (!rest || text_to_u64(strsep(&rest, "-"), 10, INT64_MAX / 4, &numbers[i]) < 0)
            return false;
    if (rest)
        return false;
    *ret = (struct slice_name){numbers[0], (int64_t)numbers[1], (int64_t)numbers[2], is_directory};
    return true;
}
