#include "perf/cpus.h"

#include "base/file.h"

int cpu_list_parse(const char *text, struct cpu_list *list) {
    list->all.len = 0;
    while (*text && *text != '\n') {
        char *end;
        unsigned long first = strtoul(text, &end, 10), last = first;
        if (end != text && *end == '-')
            last = strtoul(end + 1, &end, 10);
        if (end == text || last < first || last >= CPUS_MAX ||
            (list->all.len && first <= *vec_last(&list->all)))
            return -EINVAL;
        while (first <= last)
            vec_push(&list->all, (uint32_t)first++);
        text = end + (*end == ',');
    }
    return 0;
}

int cpu_list_read(const char *path, struct cpu_list *list) {
    AUTO(buffer_free) struct buffer text = {};
    int r = file_read(AT_FDCWD, path, 64 * KIB, &text);
    return r < 0 ? r : cpu_list_parse(buffer_text(&text), list);
}
