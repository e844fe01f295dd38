/* Finds out which CPython a file is. Only the file is read, so it need not have started. */
#include "runtime/python/python.h"

#include "runtime/python/frame_probe.h"
#include "runtime/python/walk.h"

#define EVAL_LOOP "_PyEval_EvalFrameDefault"
#define RELEASE_LEVEL_FINAL 0xf

/* How _Py_DebugOffsets begins, and with it _PyRuntime. */
struct published_header {
    char cookie[8];
    uint64_t version, is_free_threaded;
};

static uint64_t address_of(struct runtime_process *process, const char *symbol) {
    return runtime_symbol(process, symbol).address;
}

static uint64_t file_word(struct runtime_process *process, uint64_t address) {
    uint64_t word;
    runtime_read_file(process, address, &word, sizeof(word));
    return word;
}

/* As PY_VERSION_HEX, or 0 before 3.9. Those before 3.11 are known by a function that they added. */
static uint32_t find_version(struct runtime_process *process) {
    uint64_t address = address_of(process, "Py_Version");
    return address                                ? (uint32_t)file_word(process, address)
           : address_of(process, "Py_NewRef")     ? 0x030a00f0
           : address_of(process, "PyCMethod_New") ? 0x030900f0
                                                  : 0;
}

static const struct python_layout *find_layout(uint32_t version) {
    for (const struct python_layout *layout = python_layouts; layout->minor; layout++)
        if (version >> 16 == (0x300 | layout->minor))
            return layout;
    return NULL;
}

static int refuse(struct error *err, const char *build, uint32_t version) {
    return error_set(err, ERROR_UNSUPPORTED, "perfd cannot read %sCPython %u.%u", build,
                     version >> 24, version >> 16 & 0xff);
}

static int read_published(struct runtime_process *process, uint64_t runtime, uint32_t version,
                          struct python_layout *layout, struct error *err) {
    struct published_header header;
    runtime_read_file(process, runtime, &header, sizeof(header));
    if (memcmp(header.cookie, "xdebugpy", sizeof(header.cookie)) != 0 || header.version != version)
        return refuse(err, "this build of ", version);
    if (header.is_free_threaded)
        return refuse(err, "a free-threaded build of ", version);
    for (size_t i = 0; i < PYTHON_FIELDS; i++)
        if (layout->published[i])
            layout->at[i] = (uint32_t)file_word(process, runtime + layout->published[i]);
    return 0;
}

/* A release that moved a field of code objects would hardly keep their size. One that moved a field
 * of threads has none that the probe accepts. */
static bool is_plausible(struct runtime_process *process, const struct python_state *state) {
    const uint32_t *at = state->layout.at;
    for (enum python_field field = FRAME_PREVIOUS; field <= CODE_HEADER_BYTES; field++)
        if (at[field] > PYTHON_HEADER_MAX_BYTES - sizeof(uint64_t))
            return false;
    return file_word(process, state->code_type + TYPE_BASIC_SIZE) == at[CODE_HEADER_BYTES];
}

static int detect(struct runtime_process *process, struct error *err) {
    struct python_state *state = process->state;
    state->eval_loop = runtime_symbol(process, EVAL_LOOP);
    if (!state->eval_loop.address && !address_of(process, "PyEval_EvalFrameEx"))
        return -ENOENT;
    uint32_t version = find_version(process);
    if (!version)
        return error_set(err, ERROR_UNSUPPORTED, "perfd cannot read CPython before 3.9");
    const struct python_layout *layout = find_layout(version);
    if (!layout)
        return refuse(err, "", version);
    if ((version >> 4 & 0xf) != RELEASE_LEVEL_FINAL)
        return refuse(err, "a pre-release of ", version);
    if (address_of(process, "_Py_NegativeRefcount"))
        return refuse(err, "a debug build of ", version);

    state->layout = *layout;
    state->code_type = address_of(process, "PyCode_Type");
    uint64_t runtime = address_of(process, "_PyRuntime");
    int r = layout->published[RUNTIME_INTERPRETERS]
                ? read_published(process, runtime, version, &state->layout, err)
                : 0;
    if (r < 0)
        return r;
    if (!runtime || !is_plausible(process, state))
        return refuse(err, "this build of ", version);
    python_probe_build(process->probe, &state->layout, runtime);
    return 0;
}

const struct runtime_ops python_ops = {
    .language = LANGUAGE_PYTHON,
    .file_names = (const char *const[]){"python*", "libpython*", NULL},
    .marker = EVAL_LOOP,
    .symbols = (const char *const[]){EVAL_LOOP, "PyEval_EvalFrameEx", "_PyRuntime", "PyCode_Type",
                                     "Py_Version", "Py_NewRef", "PyCMethod_New",
                                     "_Py_NegativeRefcount", NULL},
    .state_bytes = sizeof(struct python_state),
    .detect = detect,
    .walk = python_walk,
};
