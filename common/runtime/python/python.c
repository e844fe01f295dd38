#include "runtime/python/python.h"

enum {
    THREAD = PROBE_FIRST_FREE,
    CFRAME,
    FRAME,
    SCRATCH
};

static int detect(struct runtime_process *process, struct error *err) {
    uint64_t runtime = runtime_symbol(process, "_PyRuntime").address, version = 0;
    if (!runtime)
        return -ENOENT;
    runtime_read_file(process, runtime_symbol(process, "Py_Version").address, &version, 8);
    if (version >> 16 != 0x030b)
        return error_set(err, ERROR_UNSUPPORTED, "perfd cannot read this version of CPython");
    struct probe_builder *probe = process->probe;
    probe_load(probe, THREAD, PROBE_ZERO, runtime + 40, 8);
    probe_sum(probe, THREAD, THREAD, 8);
    unsigned next_thread = probe_load(probe, THREAD, THREAD, 8, 8);
    probe_if(probe, THREAD, PROBE_IF_EQUAL, PROBE_ZERO, 0, PROBE_EXIT);
    probe_load(probe, SCRATCH, THREAD, 152, 8);
    probe_if(probe, SCRATCH, PROBE_IF_UNEQUAL, PROBE_THREAD_POINTER, 0, next_thread);
    probe_load(probe, CFRAME, THREAD, 56, 8);
    probe_load(probe, FRAME, CFRAME, 8, 8);
    unsigned next_frame = probe_if(probe, FRAME, PROBE_IF_EQUAL, PROBE_ZERO, 0, PROBE_EXIT);
    probe_output(probe, probe_sum(probe, SCRATCH, CFRAME, 0));
    probe_fetch(probe, FRAME, 0, 72);
    probe_output(probe, probe_field(probe, SCRATCH, 32, 8));
    probe_field(probe, FRAME, 48, 8);
    probe_field(probe, SCRATCH, 68, 1);
    probe_if(probe, SCRATCH, PROBE_IF_EQUAL, PROBE_ZERO, 0, next_frame);
    probe_load(probe, CFRAME, CFRAME, 16, 8);
    probe_jump(probe, next_frame);
    return 0;
}

static void walk(struct runtime_process *process, struct runtime_sample *sample,
                 struct runtime_stack *stack) {
    while (sample->probed.left) {
        stack_keep_callees(stack, cursor_u64(&sample->probed));
        uint64_t code = cursor_u64(&sample->probed);
        char name[RUNTIME_NAME_BYTES], file[RUNTIME_PATH_BYTES];
        if (runtime_read_text(process, runtime_read_u64(process, code + 128) + 48, name,
                              sizeof(name)) &&
            runtime_read_text(process, runtime_read_u64(process, code + 112) + 48, file,
                              sizeof(file)))
            stack_add(stack, runtime_function(process, name, file, 0), 0);
        else
            stack_add_unknown(stack, RUNTIME_CODE_GONE);
    }
}

const struct runtime_ops python_ops = {
    .language = LANGUAGE_PYTHON,
    .file_names = (const char *const[]){"python*", "libpython*", NULL},
    .marker = "_PyEval_EvalFrameDefault",
    .symbols = (const char *const[]){"_PyEval_EvalFrameDefault", "_PyRuntime", "Py_Version", NULL},
    .detect = detect,
    .walk = walk,
};
