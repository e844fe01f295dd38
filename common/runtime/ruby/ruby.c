#include "runtime/ruby/ruby.h"

static int detect(struct runtime_process *process, struct error *err) {
    return runtime_symbol(process, ruby_ops.marker).address
               ? error_set(err, ERROR_UNSUPPORTED, "perfd cannot read this version of Ruby")
               : -ENOENT;
}

const struct runtime_ops ruby_ops = {
    .language = LANGUAGE_RUBY,
    .file_names = (const char *const[]){"ruby*", "libruby*", NULL},
    .marker = "ruby_init",
    .symbols = (const char *const[]){"ruby_init", NULL},
    .detect = detect,
};
