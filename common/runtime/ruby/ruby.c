#include "runtime/ruby/ruby.h"

#include "runtime/ruby/detect.h"
#include "runtime/ruby/walk.h"

const struct runtime_ops ruby_ops = {
    .language = LANGUAGE_RUBY,
    .file_names = (const char *const[]){"ruby*", "libruby*", NULL},
    .marker = "ruby_init",
    .symbols =
        (const char *const[]){"ruby_*", "rb_cBasicObject", "rb_iseq_eval", "rb_iseq_first_lineno",
                              "rb_iseq_label", "rb_shape_get_shape_by_id", "rb_sym_all_symbols",
                              "rb_thread_current", "rb_vm_exec", NULL},
    .state_bytes = sizeof(struct ruby),
    .generated_code_only_pushes = true,
    .fibers_return_to_zero = true,
    .threads_start_in_large_frame = true,
    .detect = ruby_detect,
    .walk = ruby_walk,
};
