#include "runtime/hotspot/hotspot.h"

static int detect(struct runtime_process *process, struct error *err) {
    return runtime_symbol(process, hotspot_ops.marker).address
               ? error_set(err, ERROR_UNSUPPORTED, "perfd cannot read this version of HotSpot")
               : -ENOENT;
}

const struct runtime_ops hotspot_ops = {
    .language = LANGUAGE_JAVA,
    .file_names = (const char *const[]){"libjvm.so*", NULL},
    .marker = "JNI_CreateJavaVM",
    .symbols = (const char *const[]){"JNI_CreateJavaVM", NULL},
    .detect = detect,
};
