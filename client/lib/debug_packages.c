#include "lib/debug_packages.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "debuginfo/debug.h"
#include "lib/dpkg.h"
#include "symbolize/symbolize.h"

/* As many as the quality line shows. Each makes the search longer. */
#define MAX_FILES 3

/* Debian's tools name the debug file that they split off after the build id. A file without such a
 * link did not come from them, or nobody kept its symbols. */
static bool is_packaged_build(const char *path, const char *build_id) {
    AUTO_CLOSE int held = path[0] == '/' ? open(path, O_PATH | O_CLOEXEC) : -1;
    struct stat status;
    if (held < 0 || fstat(held, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != 0)
        return false;
    AUTO_CLOSE int fd = open(path_of_fd(held).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct debug_traits traits;
    if (fd < 0 || debug_probe(NULL, fd, PROBE_LINKS, &traits) < 0 || !traits.build_id.size_bytes)
        return false;
    AUTO(buffer_free) struct buffer own = {};
    text_append_hex(&own, traits.build_id.bytes, traits.build_id.size_bytes);
    if (!streq(buffer_text(&own), build_id))
        return false;
    buffer_put_text(&own, ".debug");
    return streq(buffer_text(&own) + 2, traits.link.name);
}

/* dpkg does not record what a debug package is called. It is NAME-dbgsym, unless the source package
 * builds one of its own, so the advice has both. Those that are met most often are known. */
static char *advice_for(const struct dpkg_file *file) {
    int length = (int)strcspn(file->package, ":");
    if (streq(file->source, "glibc") && after_prefix(file->package, "libc6:"))
        return xasprintf("install libc6-dbg=%s", file->version);
    if (after_prefix(file->source, "python3.") || after_prefix(file->source, "openjdk-"))
        return xasprintf("install %s-dbg=%s", file->source, file->version);
    return xasprintf("install %.*s-dbgsym=%s, or else the -dbg package of %s", length,
                     file->package, file->version, file->source);
}

void debug_packages_advise(json_object *reply) {
    json_object *parts[] = {reply, json_get(reply, "before"), json_get(reply, "after")};
    AUTO(vec_free) VEC(json_object *) entries = {};
    AUTO(vec_free) VEC(struct dpkg_file) files = {};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        json_object *list = json_get(json_get(parts[i], "quality"), "unnamed_files");
        for (size_t k = 0; k < MIN(json_length(list), MAX_FILES); k++) {
            json_object *entry = json_at(list, k);
            const char *path = json_get_text(entry, "dso", "");
            if (!streq(json_get_text(entry, "cause", ""), NO_SYMBOLS_CAUSE) ||
                !is_packaged_build(path, json_get_text(entry, "build_id", "")))
                continue;
            vec_push(&entries, entry);
            vec_push(&files, {path});
        }
    }
    AUTO(strings_free) struct strings strings = {};
    if (files.len)
        dpkg_find(DPKG_DIR, files.items, files.len, &strings);
    vec_foreach(file, &files) {
        if (!file->package)
            continue;
        json_object *entry = entries.items[file - files.items];
        AUTO_FREE char *advice = advice_for(file);
        AUTO_FREE char *cause = xasprintf("it has no symbols for this code; %s", advice);
        json_set_text(entry, "cause", cause);
        json_object *package = json_set_object(entry, "package");
        json_set_text(package, "name", file->package);
        json_set_text(package, "version", file->version);
        json_set_text(package, "source", file->source);
    }
}
