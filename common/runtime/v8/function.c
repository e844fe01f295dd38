#include "runtime/v8/function.h"

#include <ctype.h>
#include <stdio.h>

#define MAX_ATTEMPTS 3

/* A module's name is a URL. */
static void write_file(const char *name, char out[static RUNTIME_PATH_BYTES]) {
    const char *path = after_prefix(name, "file:///");
    if (!path) {
        snprintf(out, RUNTIME_PATH_BYTES, "%s", name[0] ? name : "<anonymous>");
        return;
    }
    for (path--; *path; path++) {
        bool is_escape = path[0] == '%' && isxdigit((uint8_t)path[1]) && isxdigit((uint8_t)path[2]);
        long byte = is_escape ? strtol((char[]){path[1], path[2], '\0'}, NULL, 16) : 0;
        *out++ = (char)(byte ?: *path);
        path += byte ? 2 : 0;
    }
    *out = '\0';
}

static struct runtime_function *name_function(struct runtime_process *process,
                                              const struct v8_description *description,
                                              const struct v8_script *script) {
    char name[RUNTIME_NAME_BYTES], file[RUNTIME_PATH_BYTES];
    const char *owner = v8_script_class(script, description->start);
    uint32_t line = v8_script_line(script, description->start);
    if (description->name[0] && owner && !streq(owner, description->name))
        snprintf(name, sizeof(name), "%s.%s", owner, description->name);
    else if (description->name[0] || description->inferred_name[0])
        snprintf(name, sizeof(name), "%s",
                 description->name[0] ? description->name : description->inferred_name);
    else if (line)
        snprintf(name, sizeof(name), "(anonymous):%u", line);
    else
        snprintf(name, sizeof(name), "(anonymous)");
    write_file(description->has_file ? description->file
               : script              ? script->name
                                     : "<unknown>",
               file);
    return runtime_function(process, name, file, line);
}

/* The last part of "get total" or "Cart.total". V8 makes up those in angle brackets. */
static bool is_in_source(struct runtime_process *process, uint64_t script, uint32_t start,
                         const char *name) {
    const char *last = name + strlen(name);
    while (last > name && last[-1] != '.' && last[-1] != ' ')
        last--;
    return !*last || *last == '<' || v8_source_may_have(process, script, start, last);
}

/* A function that has been freed can lie there intact while its name's memory is used again. So a
 * name that was read late must be in the source, near the function; a constructor has that of its
 * class, which may be far away. */
static bool check_late_names(struct runtime_process *process, uint64_t address,
                             const struct v8_script *script, struct v8_description *description) {
    uint32_t start = description->start;
    const char *owner = v8_script_class(script, start);
    description->has_file = false;
    return script && ((owner && streq(owner, description->name)) ||
                      is_in_source(process, address, start, description->name));
}

static void read_inferred_name(struct runtime_process *process, uint64_t address,
                               struct v8_description *description) {
    char *name = description->inferred_name;
    if ((description->inferred_string &&
         !v8_read_string(process, description->inferred_string, name, V8_NAME_BYTES)) ||
        !is_in_source(process, address, description->start, name))
        name[0] = '\0';
}

struct v8_function *v8_function(struct runtime_process *process, int32_t tid,
                                struct v8_identity identity, struct v8_description *description) {
    struct runtime_key key = {
        {V8_CACHED_FUNCTION, (uint32_t)tid, identity.shared, identity.number}};
    struct v8_function *function = runtime_cache_find(process, key);
    if (function && (function->script || !function->named || function->attempts >= MAX_ATTEMPTS))
        return function;
    if (function)
        function->attempts++;

    struct v8_description late;
    bool is_late = !description;
    if (is_late && !v8_describe(process, identity, &late))
        return function;
    description = description ?: &late;
    const struct v8_script *script = NULL;
    if (!description->is_builtin) {
        uint64_t address = description->script;
        script = v8_script(process, tid, address, v8_smi(identity.number));
        uint64_t behind = script ? 0 : v8_script_behind(process, address);
        if (behind && v8_field(process, address, V8_DEBUG_INFO_SHARED) == identity.shared) {
            address = behind;
            script =
                v8_script(process, tid, address, v8_smi(v8_field(process, address, V8_SCRIPT_ID)));
        }
        if (is_late && !check_late_names(process, address, script, &late))
            return function;
        if (script && !description->name[0] && (is_late || description->inferred_string))
            read_inferred_name(process, address, description);
    }

    function = function ?: runtime_cache_add(process, key, sizeof(*function));
    if (function)
        *function = (struct v8_function){
            description->is_builtin ? NULL : name_function(process, description, script),
            script,
            identity,
            tid,
            description->start,
            description->end,
            function->attempts,
        };
    return function;
}
