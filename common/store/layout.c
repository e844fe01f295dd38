#include "store/layout.h"

#include <stdio.h>

#include "base/text.h"

void slice_path(struct slice_name name, const char *file, char path[SLICE_PATH_BYTES]) {
    snprintf(path, SLICE_PATH_BYTES, SLICES_DIR "/%010" PRIu64 "-%" PRId64 "-%" PRId64 "%s%s",
             name.sequence, name.start_usec, name.late_usec, file ? "/" : "", file ? file : "");
}

bool slice_name_parse(const char *text, struct slice_name *ret) {
    char copy[SLICE_PATH_BYTES], *rest = copy;
    uint64_t numbers[3];
    snprintf(copy, sizeof(copy), "%s", text);
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (!rest || text_to_u64(strsep(&rest, "-"), 10, INT64_MAX / 4, &numbers[i]) < 0)
            return false;
    if (rest)
        return false;
    *ret = (struct slice_name){numbers[0], (int64_t)numbers[1], (int64_t)numbers[2]};
    return true;
}
