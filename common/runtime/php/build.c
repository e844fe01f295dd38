#include "runtime/php/build.h"

#include <stdlib.h>

#define MAX_CODE_BYTES 4096
#define BUILD_ID_BYTES 32
#define API_DIGITS 8
#define API_8_5 20250925

/* A build id reads "API20220829,NTS", with ",TS" if it is thread-safe and then perhaps ",debug". */
struct build_id {
    uint32_t api;
    bool is_thread_safe, is_debug;
};

static bool read_build_id(struct runtime_process *process, uint64_t address, struct build_id *ret) {
    char text[BUILD_ID_BYTES + 1] = {};
    runtime_read_file(process, address, text, BUILD_ID_BYTES);
    const char *digits = text + strlen("API"), *options = digits + API_DIGITS;
    if (strncmp(text, "API", strlen("API")) != 0 || strspn(digits, "0123456789") != API_DIGITS ||
        *options != ',')
        return false;
    *ret = (struct build_id){(uint32_t)strtoul(digits, NULL, 10), strstr(options, ",NTS") == NULL,
                             strstr(options, ",debug") != NULL};
    return true;
}

/* No symbol leads to the build id, but the function that loads an extension compares it with the
 * extension's. It takes the address with a `lea`, or with a `mov` if the file has a fixed address.
 */
static bool find_build_id(struct runtime_process *process, struct build_id *ret) {
    struct runtime_symbol loader = runtime_symbol(process, "php_load_extension");
    uint8_t code[MAX_CODE_BYTES];
    size_t size_bytes = MIN(loader.size_bytes, sizeof(code));
    runtime_read_file(process, loader.address, code, size_bytes);
    for (size_t at = 2; at + sizeof(int32_t) <= size_bytes; at++) {
        int32_t operand;
        memcpy(&operand, code + at, sizeof(operand));
        uint64_t next = loader.address + at + sizeof(operand);
        bool is_lea = code[at - 2] == 0x8d && (code[at - 1] & 0xc7) == 0x05;
        bool is_mov = !process->bias && (code[at - 1] & 0xf8) == 0xb8;
        if ((is_lea || is_mov) &&
            read_build_id(process, (is_lea ? next : 0) + (uint64_t)(int64_t)operand, ret))
            return true;
    }
    return false;
}

/* The function that tells does nothing but return a constant. */
static bool has_global_registers(struct runtime_process *process) {
    static const uint8_t return_one[] = {0xb8, 1, 0, 0, 0};
    struct runtime_symbol function = runtime_symbol(process, "zend_gcc_global_regs");
    uint8_t code[32];
    size_t size_bytes = MIN(function.size_bytes, sizeof(code));
    runtime_read_file(process, function.address, code, size_bytes);
    return memmem(code, size_bytes, return_one, sizeof(return_one)) != NULL;
}

int php_build_identify(struct runtime_process *process, struct php_build *ret, struct error *err) {
    struct runtime_symbol interpreter = runtime_symbol(process, "execute_ex");
    struct runtime_symbol run_script = runtime_symbol(process, "zend_execute");
    if (!interpreter.address || !run_script.address)
        return -ENOENT;

    struct build_id id;
    if (!find_build_id(process, &id))
        return error_set(err, ERROR_UNSUPPORTED, "perfd cannot tell which version of PHP this is");
    const struct php_layout *layout = php_layout_find(id.api);
    if (!layout)
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd reads PHP 8.1 to 8.5, and not this version (module API %u)",
                         id.api);
    if (id.is_thread_safe || id.is_debug)
        return error_set(err, ERROR_UNSUPPORTED, "perfd cannot read a %s build of PHP",
                         id.is_thread_safe ? "thread-safe (ZTS)" : "debug");

    struct runtime_symbol globals = runtime_symbol(process, "executor_globals");
    struct php_build build = {
        .layout = layout,
        .globals = globals.address,
        .generator_class = runtime_symbol(process, "zend_ce_generator").address,
        .interpreter = interpreter,
        .entries[PHP_ENTRY_SCRIPT] = run_script,
        .entries[PHP_ENTRY_FUNCTION] = runtime_symbol(process, "zend_call_function"),
        .entries[PHP_ENTRY_GENERATOR] = runtime_symbol(process, "zend_generator_resume"),
        .has_running_opline = id.api < API_8_5 || has_global_registers(process),
    };
    if (globals.size_bytes <= layout->globals_frame || !build.generator_class ||
        !build.entries[PHP_ENTRY_FUNCTION].address || !build.entries[PHP_ENTRY_GENERATOR].address)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this build of PHP does not export the symbols that perfd needs");
    *ret = build;
    return 0;
}
