#include "runtime/v8/v8.h"

static int detect(struct runtime_process *process, struct error *err) {
    return runtime_symbol(process, v8_ops.marker).address
               ? error_set(err, ERROR_UNSUPPORTED, "perfd cannot read this version of V8")
               : -ENOENT;
}

const struct runtime_ops v8_ops = {
    .language = LANGUAGE_JAVASCRIPT,
    .file_names = (const char *const[]){"node", "nodejs", "libnode.so*", NULL},
    .marker = "_ZN2v87Isolate10GetCurrentEv",
    .symbols = (const char *const[]){"_ZN2v87Isolate10GetCurrentEv", NULL},
    .detect = detect,
};
