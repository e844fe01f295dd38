#include "runtime/php/join.h"

/* How far a thread that runs PHP code can be below its innermost zend_try. */
#define MAX_C_STACK_BYTES (8 * MIB)

enum role {
    ROLE_NONE,
    ROLE_LOOP, /* the interpreter, or code of the JIT that it has jumped to */
    ROLE_ENTRY,
};

struct join {
    const struct php_build *build;
    struct php_frames *frames;
    struct runtime_sample *sample;
    struct runtime_stack *stack;
    size_t next_frame;
    size_t next_marker; /* the native frame from which to look for a loop or an entry */
    long spare_runs;    /* more than there are loops */
};

static bool is_in(struct runtime_symbol function, const struct native_frame *native) {
    return native->pc - function.address < function.size_bytes;
}

static enum role role_of(const struct join *join, size_t position) {
    const struct native_frame *native = &join->sample->natives[position];
    if (is_in(join->build->interpreter, native) ||
        (native->kind == NATIVE_GENERATED && native->is_own))
        return ROLE_LOOP;
    for (size_t i = 0; i < PHP_ENTRIES; i++)
        if (is_in(join->build->entries[i], native))
            return ROLE_ENTRY;
    return ROLE_NONE;
}

static size_t find_marker(const struct join *join, size_t position) {
    while (position < join->sample->native_count && role_of(join, position) == ROLE_NONE)
        position++;
    return position;
}

static bool has_role(const struct join *join, size_t position, enum role role) {
    return position < join->sample->native_count && role_of(join, position) == role;
}

/* Other code is generated too, as for a regular expression or by FFI, but only under an internal
 * function, and not between that and the interpreter. Compiled PHP code does not keep its opline
 * up to date. */
static void find_compiled_code(struct join *join) {
    struct runtime_sample *sample = join->sample;
    struct php_frame *leaf = &join->frames->items[0];
    bool is_innermost = true, has_runtime_callee = false;
    for (size_t i = 0; i < sample->native_count; i++) {
        struct native_frame *native = &sample->natives[i];
        if (native->kind == NATIVE_GENERATED && (!leaf->is_internal || has_runtime_callee)) {
            native->is_own = true;
            leaf->line = is_innermost ? 0 : leaf->line;
        }
        is_innermost &= role_of(join, i) != ROLE_LOOP;
        has_runtime_callee |= native->kind == NATIVE_RUNTIME;
    }
}

/* The frames are the process's. A library may have threads of its own, which run none of them. */
static bool runs_php(const struct join *join) {
    const struct runtime_sample *sample = join->sample;
    const struct php_probed_thread *thread = &join->frames->thread;
    if (find_marker(join, 0) < sample->native_count)
        return true;
    bool is_possible = !sample->is_whole && !join->frames->is_in_fiber;
    for (size_t i = 0; i < sample->native_count; i++)
        is_possible |= sample->natives[i].kind != NATIVE_OTHER;
    return is_possible && thread->bailout - thread->sp < MAX_C_STACK_BYTES;
}

static long count_spare_runs(const struct join *join) {
    long spare = 0;
    for (size_t i = 0; i < join->frames->own_count; i++)
        spare += join->frames->items[i].is_from_c && !join->frames->items[i].is_internal;
    for (size_t i = 0; i < join->sample->native_count; i++)
        spare -= role_of(join, i) == ROLE_LOOP;
    return spare;
}

/* The code that starts a fiber has no CFI, so the unwinder cannot tell that it has come to the end.
 * It has if it stopped in PHP's own code, having passed all that runs the fiber's frames. */
static bool reaches_fiber_start(const struct join *join) {
    const struct runtime_sample *sample = join->sample;
    if (!join->frames->is_in_fiber || sample->is_whole ||
        sample->natives[sample->native_count - 1].kind != NATIVE_RUNTIME)
        return false;
    long missing_entries = 0;
    for (size_t i = 0; i < join->frames->own_count; i++)
        missing_entries += join->frames->items[i].is_from_c;
    for (size_t i = 0; i < sample->native_count; i++)
        missing_entries -= role_of(join, i) == ROLE_ENTRY;
    return missing_entries <= 0 || count_spare_runs(join) <= 0;
}

/* PHP makes a generator the current frame just before it links it to its caller, and until then the
 * link is that of its last turn. The true caller is in a register meanwhile. It does not count if
 * that is r14, where the interpreter has left another frame, which may lie where the old one did.
 */
static bool may_have_old_caller(const struct join *join) {
    const struct php_probed_thread *thread = &join->frames->thread;
    const struct runtime_sample *sample = join->sample;
    if (!join->frames->items[0].is_generator)
        return false;
    for (size_t i = 0; thread->caller && i < PHP_KEPT_REGISTERS; i++)
        if (i != SAVED_R14 && thread->registers[i] == thread->caller)
            return false;
    struct runtime_symbol resume = join->build->entries[PHP_ENTRY_GENERATOR];
    if (is_in(resume, &sample->natives[0]))
        return true;

    /* It is also made current to throw into it, and no loop runs it then. */
    size_t loop = find_marker(join, 0), entry = find_marker(join, loop + 1);
    return join->spare_runs > 0 && entry < sample->native_count &&
           is_in(join->build->interpreter, &sample->natives[loop]) &&
           !is_in(resume, &sample->natives[entry]);
}

/* Where to put frames that have no marker: before the root, or after all if that is missing. */
static size_t last_place(const struct join *join) {
    const struct runtime_sample *sample = join->sample;
    if (!sample->is_whole)
        return sample->native_count;
    size_t place = sample->native_count - 1;
    while (place > 0 && sample->natives[place].kind != NATIVE_RUNTIME)
        place--;
    return place;
}

/* Returns the position of the native frame that runs the frames up to `outermost`. */
static size_t take_marker(struct join *join, const struct php_frame *outermost) {
    size_t marker = find_marker(join, join->next_marker);
    if (outermost->is_internal) {
        join->next_marker = marker + has_role(join, marker, ROLE_ENTRY);
        return marker;
    }
    if (join->spare_runs > 0 && has_role(join, marker, ROLE_ENTRY)) {
        join->spare_runs--;
        join->next_marker = marker + 1;
        return marker;
    }
    for (; marker < join->sample->native_count; marker = find_marker(join, marker + 1)) {
        if (role_of(join, marker) == ROLE_LOOP && join->spare_runs >= 0)
            break;
        join->spare_runs += role_of(join, marker) == ROLE_LOOP;
    }
    size_t caller = find_marker(join, marker + 1);
    join->next_marker = has_role(join, caller, ROLE_ENTRY) ? caller + 1 : marker + 1;
    return marker;
}

static void add_frames(struct join *join, size_t end) {
    for (; join->next_frame < end; join->next_frame++) {
        const struct php_frame *frame = &join->frames->items[join->next_frame];
        if (frame->function)
            stack_add(join->stack, frame->function, frame->line);
        else
            stack_add_unknown(join->stack, RUNTIME_CODE_GONE);
    }
}

void php_join(const struct php_build *build, struct php_frames *frames,
              struct runtime_sample *sample, struct runtime_stack *stack) {
    struct join join = {build, frames, sample, stack};
    if (!frames->count || !runs_php(&join))
        return;
    find_compiled_code(&join);
    long spare_runs = count_spare_runs(&join);
    bool has_whole_fiber = reaches_fiber_start(&join);
    join.spare_runs = sample->is_whole || has_whole_fiber ? spare_runs : MIN(spare_runs, 0);
    if (may_have_old_caller(&join)) {
        frames->count = frames->own_count = 1;
        frames->is_whole = false;
    }

    size_t last = last_place(&join);
    for (size_t i = 0; i < frames->own_count; i++) {
        if (!frames->items[i].is_from_c && i + 1 < frames->own_count)
            continue;
        size_t marker = take_marker(&join, &frames->items[i]);
        stack_keep_natives(stack, MIN(marker, last));
        add_frames(&join, i + 1);
    }
    if (frames->is_in_fiber) {
        stack_keep_natives(stack, last);
        add_frames(&join, frames->count);
    }
    if (!frames->is_whole)
        stack_truncate(stack);
    else if (has_whole_fiber)
        stack_end_at_root(stack);
}
