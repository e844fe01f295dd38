#include "runtime/php/php.h"

#include "runtime/php/join.h"

static int detect(struct runtime_process *process, struct error *err) {
    int r = php_build_identify(process, process->state, err);
    if (r >= 0)
        php_probe_build(process->probe, process->state);
    return r;
}

/* Nothing is cached, so a sample that comes early, without native frames, needs no work. */
static void walk(struct runtime_process *process, struct runtime_sample *sample,
                 struct runtime_stack *stack) {
    const struct runtime_symbol *loop = &((const struct php_build *)process->state)->interpreter;
    for (size_t i = 1; !sample->probed.left && i < sample->native_count; i++)
        if (sample->natives[i].pc - loop->address < loop->size_bytes)
            return stack_note_missing(stack, "perfd could not find the thread's PHP stack");
    struct php_frames frames;
    if (sample->native_count && php_frames_read(process, process->state, sample, &frames))
        php_join(process->state, &frames, sample, stack);
}

const struct runtime_ops php_ops = {
    .language = LANGUAGE_PHP,
    .file_names = (const char *const[]){"php*", "libphp*", NULL},
    .marker = "execute_ex",
    .symbols = (const char *const[]){"execute_ex", "executor_globals", "php_load_extension",
                                     "zend_call_function", "zend_ce_generator", "zend_execute",
                                     "zend_gcc_global_regs", "zend_generator_resume", NULL},
    .state_bytes = sizeof(struct php_build),
    .detect = detect,
    .walk = walk,
};
