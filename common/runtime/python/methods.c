#include "runtime/python/methods.h"

/* Of one dictionary, and of all classes of a module. The rest is not searched. */
#define MAX_ENTRIES 1024
#define MAX_ATTRIBUTES 4096
/* __file__ is among so many of a module's first globals. */
#define MAX_PRESET_GLOBALS 12
/* How far decorators are followed: their depth, and the variables of each. */
#define MAX_WRAPPERS 3
#define MAX_CELLS 4

#define TYPE_IS_HEAP_TYPE (UINT64_C(1) << 9)
#define TYPE_IS_METACLASS (UINT64_C(1) << 31)

/* A cell, a static method, a class method and a property each begin with what they hold. */
#define HELD_OBJECT 16

/* No installed header has these two. Between them come `slots` indices. */
struct dict_keys {
    uint64_t references, slots, lookup, usable, count;
};

struct dict_entry {
    uint64_t hash, key, value;
};

struct attribute {
    uint64_t name, value;
};

/* The attributes of a module's classes. It only suggests where to look, so it may be out of date.
 */
struct module_index {
    size_t count;
    struct attribute attributes[];
};

struct search {
    struct runtime_process *process;
    const struct python_layout *layout;
    const struct python_record *record;
};

static uint64_t read_field(const struct search *search, uint64_t object, enum python_field field) {
    return runtime_read_u64(search->process, object + search->layout->at[field]);
}

static size_t read_entries(const struct search *search, uint64_t dict,
                           struct dict_entry entries[static MAX_ENTRIES]) {
    uint64_t address = read_field(search, dict, DICT_KEYS);
    struct dict_keys keys;
    runtime_read(search->process, address, &keys, sizeof(keys));
    uint64_t index_bytes = keys.slots <= UINT8_MAX ? 1 : keys.slots <= UINT16_MAX ? 2 : 4;
    size_t count = MIN(keys.count, MAX_ENTRIES);
    return runtime_read(search->process, address + sizeof(keys) + keys.slots * index_bytes, entries,
                        count * sizeof(*entries))
               ? count
               : 0;
}

static bool is_str(const struct search *search, uint64_t address, struct python_str wanted) {
    uint8_t room[STR_MAX_BYTES];
    return python_str_equal(python_str_read(search->process, search->layout, address, room),
                            wanted);
}

/* Code that exec() makes can have another class each time, with all else the same. In a module's
 * own file, the name and the line settle which function it is. */
static bool is_frames_module(const struct search *search, const struct dict_entry *globals,
                             size_t count) {
    for (size_t i = 0; i < MIN(count, MAX_PRESET_GLOBALS); i++)
        if (is_str(search, globals[i].value, search->record->file))
            return true;
    return false;
}

static bool is_class(const struct search *search, uint64_t object) {
    uint64_t type = runtime_read_u64(search->process, object + OBJECT_TYPE);
    return read_field(search, type, TYPE_FLAGS) & TYPE_IS_METACLASS &&
           read_field(search, object, TYPE_FLAGS) & TYPE_IS_HEAP_TYPE;
}

static const struct module_index *index_module(const struct search *search) {
    const struct python_record *record = search->record;
    /* Before 3.12 the key of a code object has an odd last word. */
    struct runtime_key key = {
        {record->globals, read_field(search, record->globals, DICT_USED), record->file_address}};
    struct module_index *index = runtime_cache_find(search->process, key);
    if (index)
        return index;

    struct dict_entry globals[MAX_ENTRIES], members[MAX_ENTRIES];
    struct attribute attributes[MAX_ATTRIBUTES];
    size_t global_count = read_entries(search, record->globals, globals), count = 0;
    if (!is_frames_module(search, globals, global_count))
        global_count = 0;
    for (size_t i = 0; i < global_count && count < MAX_ATTRIBUTES; i++) {
        if (!is_class(search, globals[i].value))
            continue;
        size_t member_count =
            read_entries(search, read_field(search, globals[i].value, TYPE_DICT), members);
        for (size_t j = 0; j < member_count && count < MAX_ATTRIBUTES; j++)
            attributes[count++] = (struct attribute){members[j].key, members[j].value};
    }
    index = runtime_cache_add(search->process, key, sizeof(*index) + count * sizeof(*attributes));
    if (index) {
        index->count = count;
        memcpy(index->attributes, attributes, count * sizeof(*attributes));
    }
    return index;
}

/* The function with the frame's code: `object`, or one that it wraps. Returns 0 if there is none.
 */
static uint64_t unwrap(const struct search *search, uint64_t object) {
    struct runtime_process *process = search->process;
    uint64_t queue[1 + MAX_WRAPPERS * (1 + MAX_CELLS)] = {object};
    for (size_t next = 0, count = 1; next < count; next++) {
        object = queue[next];
        if (read_field(search, object, FUNCTION_CODE) == search->record->code)
            return object;
        if (count + 1 + MAX_CELLS > ARRAY_LEN(queue))
            continue;
        uint64_t closure = read_field(search, object, FUNCTION_CLOSURE);
        uint64_t cell_count = runtime_read_u64(process, closure + OBJECT_SIZE);
        for (size_t i = 0; i < MIN(cell_count, MAX_CELLS); i++) {
            uint64_t cell = read_field(search, closure + i * sizeof(cell), TUPLE_ITEMS);
            queue[count++] = runtime_read_u64(process, cell + HELD_OBJECT);
        }
        queue[count++] = runtime_read_u64(process, object + HELD_OBJECT);
    }
    return 0;
}

/* A program can set __qualname__ to anything, as functools.wraps() does. */
static bool take_name(const struct search *search, uint64_t function,
                      char name[static RUNTIME_NAME_BYTES]) {
    uint8_t room[STR_MAX_BYTES];
    char qualified[RUNTIME_NAME_BYTES];
    python_str_to_utf8(python_str_read(search->process, search->layout,
                                       read_field(search, function, FUNCTION_QUALIFIED_NAME), room),
                       qualified, sizeof(qualified));
    const char *dot = strrchr(qualified, '.');
    if (!dot || !streq(dot + 1, name))
        return false;
    memcpy(name, qualified, strlen(qualified) + 1);
    return true;
}

void python_method_qualify(struct runtime_process *process, const struct python_layout *layout,
                           const struct python_record *record,
                           char name[static RUNTIME_NAME_BYTES]) {
    const struct search search = {process, layout, record};
    const struct module_index *index = name[0] != '<' ? index_module(&search) : NULL;
    if (!index || !index->count ||
        (uint32_t)read_field(&search, record->code, CODE_FIRST_LINE) != record->stamp ||
        !is_str(&search, read_field(&search, record->code, CODE_FILE), record->file))
        return;
    /* Names are interned, so the attribute's is the very string that the code has. */
    uint64_t interned = read_field(&search, record->code, CODE_NAME);
    for (size_t i = 0; i < index->count; i++) {
        uint64_t function =
            index->attributes[i].name == interned ? unwrap(&search, index->attributes[i].value) : 0;
        if (function && take_name(&search, function, name))
            return;
    }
}
