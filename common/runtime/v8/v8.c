#include "runtime/v8/v8.h"

#include "runtime/v8/frame_probe.h"
#include "runtime/v8/walk.h"

static int detect(struct runtime_process *process, struct error *err) {
    int r = v8_layout_read(process, process->state, err);
    if (r >= 0)
        v8_probe_build(process->state, process->probe);
    return r;
}

/* V8, and the templates that were made for its types. Node's bindings, libuv, OpenSSL and the other
 * libraries in the file stay visible. */
static bool is_own_function(const char *symbol) {
    static const char *const namespaces[] = {"2v8", "5cppgc", "4heap4base", "7unibrow", "4absl"};
    const char *name = after_prefix(symbol, "_Z");
    if (!name)
        return after_prefix(symbol, "Builtins_") || after_prefix(symbol, "v8_") ||
               streq(symbol, "PushAllRegistersAndIterateStack");
    if (after_prefix(name, "Th")) /* a thunk, whose offset comes first */
        name += strcspn(name, "N");
    name += strspn(name, "ZNK");
    for (size_t i = 0; i < ARRAY_LEN(namespaces); i++)
        if (after_prefix(name, namespaces[i]))
            return true;
    return name[0] == 'S' && strstr(name, "2v88internal");
}

const struct runtime_ops v8_ops = {
    .language = LANGUAGE_JAVASCRIPT,
    .file_names = (const char *const[]){"node", "nodejs", "libnode.so*", NULL},
    .marker = V8_MARKER_SYMBOL,
    .symbols = v8_symbols,
    .state_bytes = sizeof(struct v8_layout),
    .stubs_mark_their_frames = true,
    .is_own_function = is_own_function,
    .detect = detect,
    .walk = v8_walk,
};
