#include "kernel/cpus.h"

#include "base/file.h"
#include "kernel/sysfs.h"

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

static int32_t read_topology(const char *root, uint32_t cpu, const char *name) {
    AUTO_FREE char *path =
        xasprintf("%s/sys/devices/system/cpu/cpu%" PRIu32 "/topology", root, cpu);
    uint64_t number = 0;
    return sysfs_number(path, name, INT32_MAX, &number) < 0 ? -1 : (int32_t)number;
}

void cpu_place_read(const char *root, uint32_t cpu, int32_t *ret_core, int32_t *ret_socket) {
    *ret_core = read_topology(root, cpu, "core_id");
    *ret_socket = read_topology(root, cpu, "physical_package_id");
}
