#include "runtime/ruby/names.h"

#include <stdio.h>
#include <xxhash.h>

#define C_METHOD_FILE "[method written in C]"

/* A copy that failed is all zeroes. */
static bool is_string(struct ruby_text text) {
    return (text.flags & RUBY_TYPE_MASK) == RUBY_STRING && (!text.size_bytes || text.bytes[0]);
}

static bool is_class(uint64_t flags) {
    return (flags & RUBY_TYPE_MASK) == RUBY_CLASS || (flags & RUBY_TYPE_MASK) == RUBY_MODULE;
}

/* The types from this one on are those of slots that the collector is freeing or has moved. */
#define FIRST_DEAD_TYPE 0x1d

static bool is_live(uint64_t flags) {
    return (flags & RUBY_TYPE_MASK) && (flags & RUBY_TYPE_MASK) < FIRST_DEAD_TYPE;
}

static bool has_method(const struct ruby_description *it, const struct ruby_frame *frame) {
    return (it->method_flags & RUBY_INTERNAL_MASK) == RUBY_METHOD_ENTRY &&
           it->serial == frame->serial && is_string(it->name) && is_class(it->owner_flags) &&
           is_live(it->class_flags) && (!it->class_path.flags || is_string(it->class_path));
}

static bool has_iseq(const struct ruby_description *it, const struct ruby_frame *frame) {
    return (it->iseq_flags & RUBY_INTERNAL_MASK) == RUBY_ISEQ && it->body_address == frame->body &&
           is_string(it->label) && is_string(it->path) &&
           (it->label.flags & it->path.flags & RUBY_STRING_IS_INTERNED);
}

/* Whether all of it is of the frame's code, and none of what has taken its place. */
static bool is_sound(const struct ruby_description *it, const struct ruby_frame *frame) {
    if ((frame->method && !has_method(it, frame)) || (frame->iseq && !has_iseq(it, frame)))
        return false;
    if ((frame->flags & RUBY_FRAME_KIND_MASK) != RUBY_FRAME_METHOD)
        return true;
    return it->name.size_bytes &&
           MIN(it->label.size_bytes, RUNTIME_NAME_BYTES) == it->name.size_bytes &&
           memcmp(it->label.bytes, it->name.bytes, it->name.size_bytes) == 0;
}

/* Of the part of a label such as "rescue in block (2 levels) in ". */
static int prefix_bytes(struct ruby_text label) {
    static const char joint[] = " in ";
    for (size_t end = label.size_bytes; end >= strlen(joint); end--)
        if (memcmp(label.bytes + end - strlen(joint), joint, strlen(joint)) == 0)
            return (int)end;
    return 0;
}

/* As in Ruby's own backtraces, a method stands alone if its class has no lasting name. */
static void write_name(const struct ruby_layout *layout, const struct ruby_description *it,
                       const struct ruby_frame *frame, char *out, size_t room_bytes) {
    struct ruby_text label = it->label.size_bytes ? it->label : (struct ruby_text){.bytes = ""};
    if (!frame->method) {
        snprintf(out, room_bytes, "%.*s", (int)label.size_bytes, label.bytes);
        return;
    }
    bool is_method = (frame->flags & RUBY_FRAME_KIND_MASK) == RUBY_FRAME_METHOD ||
                     frame->flags & RUBY_FRAME_IS_DEFINED_METHOD;
    uint64_t singleton = RUBY_CLASS | layout->class.singleton_flag;
    bool is_singleton = (it->owner_flags & (RUBY_TYPE_MASK | singleton)) == singleton;
    bool has_class = it->class_path.size_bytes && it->class_path.bytes[0] != '#';
    const char *joint = is_singleton ? "." : "#";
    snprintf(out, room_bytes, "%.*s%.*s%s%.*s", is_method ? 0 : prefix_bytes(label), label.bytes,
             has_class ? (int)it->class_path.size_bytes : 0, it->class_path.bytes,
             has_class ? joint : "", (int)it->name.size_bytes, it->name.bytes);
}

static struct ruby_code name_code(struct runtime_process *process, const struct ruby_frame *frame,
                                  struct cursor description) {
    const struct ruby_layout *layout = ruby_layout(process);
    struct ruby_description it;
    if (!ruby_description_take(&description, layout, frame, &it) || !is_sound(&it, frame))
        return (struct ruby_code){};
    char name[RUNTIME_NAME_BYTES], path[RUNTIME_PATH_BYTES];
    write_name(layout, &it, frame, name, sizeof(name));
    if (!name[0])
        return (struct ruby_code){};
    if (!frame->iseq)
        return (struct ruby_code){runtime_function(process, name, C_METHOD_FILE, 0), NULL,
                                  it.c_function};
    snprintf(path, sizeof(path), "%.*s", (int)it.path.size_bytes, it.path.bytes);
    uint64_t hash = XXH3_64bits_withSeed(it.label.bytes, it.label.size_bytes,
                                         XXH3_64bits(it.path.bytes, it.path.size_bytes));
    const struct ruby_lines *lines = ruby_lines_of(process, &it, hash);
    return lines
               ? (struct ruby_code){runtime_function(process, name, path, lines->first_line), lines}
               : (struct ruby_code){};
}

/* The sample that had the description may have been dropped, or the cache emptied; and a thread
 * that is asleep gets none. While the method entry lives with its serial, so does all that it
 * refers to. */
static struct ruby_code name_code_now(struct runtime_process *process,
                                      const struct ruby_frame *frame) {
    AUTO(buffer_free) struct buffer description = {};
    ruby_describe_now(process, frame, &description);
    return name_code(process, frame, cursor_over(description.data, description.len));
}

struct ruby_code ruby_code_of(struct runtime_process *process, const struct ruby_frame *frame) {
    if (frame->is_transient)
        return name_code(process, frame, frame->description);
    struct runtime_key key = {{1, frame->serial, frame->method, frame->body}};
    struct ruby_code *cached = runtime_cache_find(process, key);
    if (cached)
        return *cached;
    struct ruby_code code = name_code(process, frame, frame->description);
    if (!code.function)
        code = name_code_now(process, frame);
    cached = code.function ? runtime_cache_add(process, key, sizeof(code)) : NULL;
    if (cached)
        *cached = code;
    return code;
}
