#include "runtime/php/php.h"

static int detect(struct runtime_process *process, struct error *err) {
    return runtime_symbol(process, php_ops.marker).address
               ? error_set(err, ERROR_UNSUPPORTED, "perfd cannot read this version of PHP")
               : -ENOENT;
}

const struct runtime_ops php_ops = {
    .language = LANGUAGE_PHP,
    .file_names = (const char *const[]){"php*", "libphp*", NULL},
    .marker = "execute_ex",
    .symbols = (const char *const[]){"execute_ex", NULL},
    .detect = detect,
};
