/* JIT maps, jitdump files and logs. The input is a bundle of a "map" and a "dump", whose lines are
 * added to the log "images/jit-own", and of the log "images/jit-parent". */
#include "bundle.h"
#include "runtime/jit_dump.h"
#include "runtime/jit_names.h"

#define MAX_LOOKUPS 64

static void log_map(struct cursor map, struct buffer *log) {
    AUTO_FREE char *text = xmemdup(map.at, map.left);
    AUTO(buffer_free) struct buffer body = {};
    char *at = text;
    for (struct jit_line line, back; jit_line_next(&at, text + map.left, &line);) {
        size_t before = body.len;
        jit_line_put(&body, &line);
        struct cursor put = cursor_over(body.data + before, body.len - before);
        require(jit_line_take(&put, &back) && !put.left && back.start == line.start &&
                    back.size_bytes == line.size_bytes && streq(back.name, line.name),
                "a line does not come back from the log");
    }
    jit_record_put(log, &(struct jit_record){JIT_APPENDED, 50, 60, {body.data, body.len}});
}

static int read_dump(void *context, void *out, size_t size_bytes, uint64_t position) {
    const struct cursor *dump = context;
    require(position <= dump->left && size_bytes <= dump->left - position, "it reads past the end");
    memcpy(out, dump->at + position, size_bytes);
    return 0;
}

/* It is read when half of it has been written, and again at the end. */
static void log_dump(struct cursor bytes, struct buffer *log) {
    AUTO(jit_dump_free) struct jit_dump dump = {};
    for (size_t part = 1; part <= 2; part++) {
        struct jit_dump_file file = {read_dump, &bytes, bytes.left * part / 2, 10, NS_PER_SEC};
        for (uint64_t before = dump.position; jit_dump_read(&dump, &file, log) > 0;)
            require(TAKE(before, dump.position) != dump.position, "it makes no progress");
    }
}

static bool is_listed(const struct jit_names *names, uint64_t address, const char *name) {
    vec_foreach(entry, &names->entries) {
        if (entry->start <= address && address < entry->end && streq(entry->name, name))
            return true;
    }
    return names->parent && is_listed(names->parent, address, name);
}

static void find(const struct jit_names *names, uint64_t address, int64_t time_ns) {
    const char *name = jit_names_find(names, address, time_ns);
    require(!name || is_listed(names, address, name), "no line gives %" PRIx64 " its name",
            address);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    AUTO(bundle_free) struct bundle bundle;
    bundle_read(&bundle, cursor_over(data, size_bytes));
    AUTO(buffer_free) struct buffer log = {};
    struct cursor earlier = bundle_find(&bundle, "images/jit-own");
    buffer_put(&log, earlier.at, earlier.left);
    log_map(bundle_find(&bundle, "map"), &log);
    log_dump(bundle_find(&bundle, "dump"), &log);

    AUTO(jit_names_free) struct jit_names own = {}, parent = {};
    jit_names_read(&own, cursor_over(log.data, log.len));
    jit_names_read(&parent, bundle_find(&bundle, "images/jit-parent"));
    touch_text(own.problem);
    if (own.parent_key[0])
        own.parent = &parent;
    for (size_t i = 0; i < MIN(own.entries.len, MAX_LOOKUPS); i++) {
        const struct jit_entry *entry = &own.entries.items[i];
        const struct jit_part *part = &own.parts.items[i % own.parts.len];
        find(&own, entry->start, part->since_ns);
        find(&own, entry->end - 1, part->until_ns);
        find(&own, entry->end, i % 2 ? INT64_MAX : INT64_MIN);
    }
    return 0;
}
