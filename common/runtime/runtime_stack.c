#include "runtime/runtime_store.h"
#include "runtime/wire.h"

static const uint8_t number_counts[ENTRY_KINDS] = {
    [ENTRY_NATIVE] = 2,  [ENTRY_FUNCTION] = 2, [ENTRY_MISSING] = 1,
    [ENTRY_ADDRESS] = 2, [ENTRY_RESUME] = 3,   [ENTRY_THREAD_NAME] = 1,
};

void stack_entry_put(struct buffer *out, struct stack_entry entry) {
    buffer_put_u8(out, (uint8_t)entry.kind);
    for (size_t i = 0; i < number_counts[entry.kind]; i++)
        buffer_put_varint(out, entry.numbers[i]);
}

bool stack_entry_take(struct cursor *cursor, struct stack_entry *ret) {
    if (!cursor->left)
        return false;
    uint8_t kind = cursor_u8(cursor);
    if (kind >= ENTRY_KINDS)
        cursor_fail(cursor);
    *ret = (struct stack_entry){kind};
    for (size_t i = 0; !cursor->failed && i < number_counts[kind]; i++)
        ret->numbers[i] = cursor_varint(cursor);
    return !cursor->failed;
}

static void put(struct runtime_stack *stack, struct stack_entry entry) {
    if (stack->count++ >= RUNTIME_MAX_FRAMES)
        stack_truncate(stack);
    if (!stack->is_truncated)
        stack_entry_put(stack->out, entry);
}

static uint32_t id_of(struct runtime_stack *stack, struct runtime_function *function) {
    if (!function->id && !stack->is_truncated) {
        function->id = ++stack->process->store->defined;
        buffer_put_u8(stack->definitions, REPLY_FUNCTION);
        buffer_put_varint(stack->definitions, stack->process->ops->language);
        buffer_put_string(stack->definitions, function->name);
        buffer_put_string(stack->definitions, function->file);
        buffer_put_varint(stack->definitions, function->first_line);
    }
    return function->id - 1;
}

void stack_keep_natives(struct runtime_stack *stack, size_t end) {
    const struct runtime_sample *sample = stack->sample;
    for (; stack->next_native < MIN(end, sample->native_count); stack->next_native++)
        put(stack,
            (struct stack_entry){ENTRY_NATIVE,
                                 {stack->next_native, sample->natives[stack->next_native].is_own}});
}

/* A frame ends where its caller's stack pointer is. */
void stack_keep_callees(struct runtime_stack *stack, uint64_t address) {
    const struct runtime_sample *sample = stack->sample;
    size_t end = stack->next_native;
    for (size_t i = end; i < sample->native_count && sample->natives[i].sp <= address; i++)
        end = sample->natives[i].sp ? i : end;
    stack_keep_natives(stack, end);
}

void stack_add(struct runtime_stack *stack, struct runtime_function *function, uint32_t line) {
    put(stack, (struct stack_entry){ENTRY_FUNCTION, {id_of(stack, function), line}});
}

void stack_add_unknown(struct runtime_stack *stack, const char *cause) {
    stack_add(stack, runtime_function(stack->process, "", cause, 0), 0);
}

void stack_note_missing(struct runtime_stack *stack, const char *cause) {
    struct runtime_function *function = runtime_function(stack->process, "", cause, 0);
    put(stack, (struct stack_entry){ENTRY_MISSING, {id_of(stack, function)}});
}

void stack_truncate(struct runtime_stack *stack) {
    if (!TAKE(stack->is_truncated, true))
        stack_entry_put(stack->out, (struct stack_entry){ENTRY_TRUNCATED});
}

void stack_end_at_root(struct runtime_stack *stack) {
    put(stack, (struct stack_entry){ENTRY_ROOT});
}

void stack_add_address(struct runtime_stack *stack, uint64_t pc, bool is_own) {
    put(stack, (struct stack_entry){ENTRY_ADDRESS, {pc, is_own}});
}

void stack_resume(struct runtime_stack *stack, uint64_t return_address, uint64_t sp, uint64_t fp) {
    put(stack, (struct stack_entry){ENTRY_RESUME, {return_address, sp, fp}});
}

void stack_name_thread(struct runtime_stack *stack, const char *name) {
    struct runtime_function *function = runtime_function(stack->process, name, "", 0);
    bool is_truncated = TAKE(stack->is_truncated, false); /* it is no frame */
    stack_entry_put(stack->out, (struct stack_entry){ENTRY_THREAD_NAME, {id_of(stack, function)}});
    stack->is_truncated = is_truncated;
}

void stack_finish(struct runtime_stack *stack) {
    stack_keep_natives(stack, SIZE_MAX);
}
