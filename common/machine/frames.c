/* Follows every path from each function's entry, and keeps track of the stack.
 *
 * Symbols and the targets of calls are entries for certain. Code that they do not lead to is either
 * a function that is called through a pointer, or a case of a jump table. Each is supposed in turn,
 * and put to the test: the paths must return with the stack as they found it, agree wherever they
 * meet, and call with the stack aligned as the ABI demands.
 *
 * A call that never returns is followed by unrelated code. So what follows a call is visited last,
 * and only if it does not pass for a function of its own. A function whose call ends another is
 * known never to return. */
#include "machine/frames.h"

#include "base/table.h"

#define STACK_ALIGNMENT_BYTES 16
#define PADDING_MAX_BYTES 64

/* Beyond this many steps for each byte, which no compiler's output needs, the rest stays unknown.
 */
#define STEPS_PER_BYTE 4

enum {
    MARK_ENTRY = 1,
    MARK_IN_SYMBOL = 2,
    MARK_SYMBOL_END = 4,
    MARK_PADDING = 8,
    MARK_LEAVES = 16, /* the next instruction does not follow from this one */
};

/* Indexes of `shapes`. */
enum {
    UNVISITED,
    UNKNOWN,
    AT_ENTRY,
    AT_SIGNAL_RETURN
};

struct place {
    uint32_t shape;
    uint8_t marks, size_bytes;
};

struct path {
    uint32_t at, shape;
};

typedef VEC(struct path) path_list;

struct analysis {
    const struct code *code;
    const struct machine *machine;
    struct place *places; /* one for each byte, and one more */
    VEC(struct frame_shape) shapes;
    VEC(uint32_t) visited;                        /* by the trials under way */
    TABLE(struct { uint64_t key; }) never_return; /* the addresses of such functions */
    uint64_t steps_left;
};

/* One supposition, followed to its end. */
struct trial {
    path_list paths, after_calls;
    uint32_t start;
    size_t first_visited, first_shape;
    bool contradicted;
    bool doubtful;   /* it called with the stack misaligned, or ran into code that made no sense */
    bool returned;   /* or joined known code */
    bool called;     /* with the stack aligned */
    bool has_record; /* at such a call */
};

static bool decode_at(const struct analysis *analysis, uint32_t at, struct instruction *ret) {
    const struct code *code = analysis->code;
    return instruction_decode(code->machine, code->bytes + at, code->size_bytes - at,
                              code->address + at, ret);
}

/* Where a direct target is, if it is in this code. */
static bool find_target(const struct analysis *analysis, const struct instruction *instruction,
                        uint32_t *ret) {
    uint64_t at = instruction->target - analysis->code->address;
    *ret = (uint32_t)at;
    return instruction->target && at < analysis->code->size_bytes;
}

static struct trial trial_begin(const struct analysis *analysis, struct path path) {
    struct trial trial = {.start = path.at,
                          .first_visited = analysis->visited.len,
                          .first_shape = analysis->shapes.len};
    vec_push(&trial.paths, path);
    return trial;
}

static void trial_undo(struct analysis *analysis, const struct trial *trial) {
    while (analysis->visited.len > trial->first_visited)
        analysis->places[analysis->visited.items[--analysis->visited.len]].shape = UNVISITED;
    analysis->shapes.len = trial->first_shape;
}

static void trial_free(struct trial *trial) {
    vec_free(&trial->paths);
    vec_free(&trial->after_calls);
}

static bool is_aligned(const struct frame_shape *shape) {
    return shape->sp_depth % STACK_ALIGNMENT_BYTES == 0 && shape->sp_depth > 0;
}

static void judge(const struct machine *machine, struct trial *trial,
                  const struct frame_shape *shape, const struct instruction *instruction) {
    if (shape->kind != FRAME_CALLED || shape->sp_depth == DEPTH_UNKNOWN)
        return;
    if (instruction->flow == FLOW_RETURN) {
        trial->returned = true;
        trial->contradicted |= shape->sp_depth != machine_call_bytes(machine);
    } else if (instruction->flow == FLOW_CALL && is_aligned(shape)) {
        trial->called = true;
        trial->has_record |= shape_has_record(machine, shape);
    } else if (instruction->flow == FLOW_CALL) {
        /* i386 code calls a helper for its own address before it has made its frame. */
        trial->doubtful |= machine != &machine_i386;
    }
}

static void join(struct analysis *analysis, struct trial *trial, struct path path) {
    bool is_entry = analysis->places[path.at].marks & MARK_ENTRY;
    uint32_t known = is_entry ? AT_ENTRY : analysis->places[path.at].shape;
    trial->doubtful |= known == UNKNOWN;
    const struct frame_shape *shapes = analysis->shapes.items;
    trial->contradicted |= !shapes_agree(analysis->machine, &shapes[known], &shapes[path.shape]);
    trial->returned |= known != AT_ENTRY && known < trial->first_shape;
}

/* Up to the first call, or the end of the path. */
static void follow(struct analysis *analysis, struct trial *trial, struct path path) {
    while (path.at < analysis->code->size_bytes) {
        struct place *place = &analysis->places[path.at];
        if (place->shape != UNVISITED || (place->marks & MARK_ENTRY && path.at != trial->start))
            return join(analysis, trial, path);
        struct instruction instruction;
        if (!analysis->steps_left || !decode_at(analysis, path.at, &instruction)) {
            trial->contradicted = true;
            return;
        }
        analysis->steps_left--;
        place->shape = path.shape;
        place->size_bytes = instruction.size_bytes;
        vec_push(&analysis->visited, path.at);

        struct frame_shape shape = analysis->shapes.items[path.shape];
        judge(analysis->machine, trial, &shape, &instruction);
        trial->contradicted |= !shape_advance(analysis->machine, &shape, &instruction);
        if (memcmp(&shape, &analysis->shapes.items[path.shape], sizeof(shape)) != 0) {
            path.shape = (uint32_t)analysis->shapes.len;
            vec_push(&analysis->shapes, shape);
        }
        path.at += instruction.size_bytes;

        uint32_t target;
        if ((instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP) &&
            find_target(analysis, &instruction, &target))
            vec_push(&trial->paths, (struct path){target, path.shape});
        if (instruction.flow == FLOW_CALL &&
            !table_find(&analysis->never_return, &instruction.target))
            vec_push(&trial->after_calls, path);
        else if (instruction.flow >= FLOW_JUMP)
            place->marks |= MARK_LEAVES;
        if (instruction.flow >= FLOW_CALL || analysis->places[path.at].marks & MARK_SYMBOL_END)
            return;
    }
}

static void follow_paths(struct analysis *analysis, struct trial *trial) {
    while (trial->paths.len)
        follow(analysis, trial, trial->paths.items[--trial->paths.len]);
}

static bool passed(const struct trial *trial) {
    return !trial->contradicted && !trial->doubtful;
}

static uint32_t skip_padding(const struct analysis *analysis, uint32_t at) {
    uint32_t start = at;
    while (at - start < PADDING_MAX_BYTES && analysis->places[at].marks & MARK_PADDING)
        at++;
    return at;
}

/* Whether the code after a call is still the caller's. */
static bool comes_back(struct analysis *analysis, struct path path) {
    const struct place *places = analysis->places;
    if (places[path.at].shape != UNVISITED || places[path.at].marks & MARK_SYMBOL_END)
        return false;
    uint32_t at = skip_padding(analysis, path.at);
    const struct frame_shape *shape = &analysis->shapes.items[path.shape];
    if (at == analysis->code->size_bytes || places[at].marks & MARK_ENTRY)
        return false;
    if (places[at].shape != UNVISITED)
        return shapes_agree(analysis->machine, shape, &analysis->shapes.items[places[at].shape]);
    if (places[at].marks & MARK_IN_SYMBOL || !is_aligned(shape))
        return true;

    /* Code with frame pointers need not follow the ABI, so its alignment proves nothing. */
    bool has_record = shape_has_record(analysis->machine, shape);
    AUTO(trial_free) struct trial own = trial_begin(analysis, (struct path){at, AT_ENTRY});
    follow_paths(analysis, &own);
    trial_undo(analysis, &own);
    return !passed(&own) || !(own.returned || (has_record ? own.has_record : own.called));
}

static struct trial suppose(struct analysis *analysis, struct path path) {
    analysis->visited.len = 0;
    struct trial trial = trial_begin(analysis, path);
    follow_paths(analysis, &trial);
    for (size_t i = 0; i < trial.after_calls.len; i++)
        if (comes_back(analysis, trial.after_calls.items[i])) {
            follow(analysis, &trial, trial.after_calls.items[i]);
            follow_paths(analysis, &trial);
        }
    trial_free(&trial);
    return trial;
}

/* Where the stack pointer does what it should not, the caller can still be found before the
 * function has touched it, and while it has a frame record. */
static void follow_entry(struct analysis *analysis, uint32_t at) {
    if (!suppose(analysis, (struct path){at, AT_ENTRY}).contradicted)
        return;
    vec_foreach(visited, &analysis->visited) {
        struct place *place = &analysis->places[*visited];
        const struct frame_shape *shape = &analysis->shapes.items[place->shape];
        if (shape->sp_depth != machine_call_bytes(analysis->machine) &&
            !shape_has_record(analysis->machine, shape))
            place->shape = UNKNOWN;
    }
}

static bool try_shape(struct analysis *analysis, struct path path, bool needs_proof) {
    struct trial trial = suppose(analysis, path);
    if (passed(&trial) && (trial.returned || trial.called || !needs_proof))
        return true;
    trial_undo(analysis, &trial);
    return false;
}

/* `table_shape` is that of the last indirect jump before, or UNVISITED. */
static void follow_unreached(struct analysis *analysis, uint32_t at, uint32_t table_shape) {
    struct path as_entry = {at, AT_ENTRY}, as_case = {at, table_shape};
    if (table_shape != UNVISITED && try_shape(analysis, as_case, true))
        return;
    if (try_shape(analysis, as_entry,
                  table_shape != UNVISITED || analysis->places[at].marks & MARK_IN_SYMBOL))
        analysis->places[at].marks |= MARK_ENTRY;
}

static void follow_the_rest(struct analysis *analysis) {
    uint32_t table_shape = UNVISITED;
    for (uint32_t at = 0; at < analysis->code->size_bytes;) {
        const struct place *place = &analysis->places[at];
        if (place->shape == UNVISITED && place->size_bytes && !(place->marks & MARK_PADDING))
            follow_unreached(analysis, at, table_shape);
        if (place->marks & MARK_ENTRY)
            table_shape = UNVISITED;
        struct instruction instruction;
        if (place->shape > UNKNOWN && place->marks & MARK_LEAVES &&
            analysis->shapes.items[place->shape].sp_depth !=
                machine_call_bytes(analysis->machine) &&
            decode_at(analysis, at, &instruction) && instruction.flow == FLOW_JUMP &&
            !instruction.target)
            table_shape = place->shape;
        at += place->size_bytes ?: analysis->machine->alignment_bytes;
    }
}

/* The size of the call of rt_sigreturn(2) that begins at `at`, or 0. */
static uint8_t signal_return_bytes(const struct code *code, uint32_t at) {
    static const struct {
        const struct machine *machine;
        uint8_t size_bytes;
        const char *bytes;
    } forms[] = {
        {&machine_x86_64, 9, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"}, /* mov $15, %rax; syscall */
        {&machine_x86_64, 7, "\xb8\x0f\0\0\0\x0f\x05"},         /* mov $15, %eax; syscall */
        {&machine_aarch64, 8, "\x68\x11\x80\xd2\x01\0\0\xd4"},  /* mov x8, 139; svc 0 */
    };
    for (size_t i = 0; i < ARRAY_LEN(forms); i++)
        if (forms[i].machine == code->machine && forms[i].size_bytes <= code->size_bytes - at &&
            memcmp(code->bytes + at, forms[i].bytes, forms[i].size_bytes) == 0)
            return forms[i].size_bytes;
    return 0;
}

/* Whether the first two instructions make a frame record. */
static bool begins_with_record(const struct analysis *analysis, uint32_t at) {
    struct frame_shape shape = shape_at_entry(analysis->machine);
    struct instruction instruction;
    for (int i = 0; i < 2; i++, at += instruction.size_bytes)
        if (at >= analysis->code->size_bytes || !decode_at(analysis, at, &instruction) ||
            !shape_advance(analysis->machine, &shape, &instruction))
            return false;
    return shape_has_record(analysis->machine, &shape);
}

/* Reads the code from end to end, for the padding and the entries. A prologue after traps is one:
 * V8 jumps to such code with arguments and a copy of the return address pushed. */
static void find_entries(struct analysis *analysis) {
    const struct code *code = analysis->code;
    struct place *places = analysis->places;
    for (size_t i = 0; i < code->function_count; i++) {
        const struct code_function *function = &code->functions[i];
        places[function->start].marks |= MARK_ENTRY;
        places[function->end].marks |= MARK_SYMBOL_END;
        for (uint32_t at = function->start; at < function->end; at++)
            places[at].marks |= MARK_IN_SYMBOL;
    }
    AUTO(vec_free)
    VEC(struct call {
        uint64_t target;
        uint32_t end;
    }) calls = {};
    for (uint32_t at = 0; at < code->size_bytes;) {
        struct instruction instruction;
        uint32_t target;
        if ((places[at].size_bytes = signal_return_bytes(code, at))) {
            places[at].shape = AT_SIGNAL_RETURN;
        } else if (decode_at(analysis, at, &instruction)) {
            places[at].size_bytes = instruction.size_bytes;
            for (size_t i = 0; instruction.is_padding && i < instruction.size_bytes; i++)
                places[at + i].marks |= MARK_PADDING;
            if (instruction.flow == FLOW_TRAP && instruction.is_padding &&
                begins_with_record(analysis, at + instruction.size_bytes))
                places[at + instruction.size_bytes].marks |= MARK_ENTRY;
            if (instruction.flow == FLOW_CALL && find_target(analysis, &instruction, &target))
                places[target].marks |= MARK_ENTRY;
            if (instruction.flow == FLOW_CALL && instruction.target)
                vec_push(&calls, (struct call){instruction.target, at + instruction.size_bytes});
        }
        /* An entry within what seemed an instruction shows that this was data. */
        uint32_t end = at + (places[at].size_bytes ?: code->machine->alignment_bytes);
        for (at++; at < MIN(end, code->size_bytes) && !(places[at].marks & MARK_ENTRY);)
            at++;
    }
    vec_foreach(call, &calls) {
        uint64_t next = skip_padding(analysis, call->end);
        if (places[next].marks & (MARK_ENTRY | MARK_SYMBOL_END) &&
            call->target != code->address + next)
            table_put(&analysis->never_return, &call->target, NULL);
    }
}

/* A return address is looked up by the byte before it. Where no call precedes, that byte must speak
 * for what follows: a signal's return, or nothing, which marks the start of a fiber. */
static uint32_t last_byte_shape(const struct place *place, const struct place *next) {
    if (place->size_bytes == 1 && !(place->marks & MARK_PADDING))
        return place->shape;
    if (next->shape == AT_SIGNAL_RETURN)
        return AT_SIGNAL_RETURN;
    return place->marks & MARK_LEAVES && next->marks & MARK_ENTRY ? UNKNOWN : place->shape;
}

static void report(const struct analysis *analysis, frames_row_fn add_row, void *context) {
    const struct place *places = analysis->places, *place = places;
    uint32_t row_shape = UNKNOWN, end = 0, size_bytes = analysis->code->size_bytes;
    for (uint32_t at = 0; at <= size_bytes; at++) {
        if (at >= end || places[at].shape != UNVISITED) {
            place = &places[at];
            end = at + MAX(place->size_bytes, 1);
        }
        uint32_t shape =
            at + 1 == end && at < size_bytes ? last_byte_shape(place, &places[end]) : place->shape;
        shape = MAX(shape, UNKNOWN);
        if (at && (shape != row_shape || at == size_bytes))
            add_row(context, at, row_shape == UNKNOWN ? NULL : &analysis->shapes.items[row_shape]);
        row_shape = shape;
    }
}

void frames_derive(const struct code *code, frames_row_fn add_row, void *context) {
    struct analysis analysis = {
        .code = code,
        .machine = code->machine,
        .places = xnew(struct place, (size_t)code->size_bytes + 1),
        .steps_left = STEPS_PER_BYTE * (uint64_t)code->size_bytes,
    };
    vec_resize(&analysis.shapes, AT_SIGNAL_RETURN + 1);
    analysis.shapes.items[UNKNOWN].kind = analysis.shapes.items[AT_SIGNAL_RETURN].kind =
        FRAME_SIGNAL_RETURN; /* which agrees with any other */
    analysis.shapes.items[AT_ENTRY] = shape_at_entry(code->machine);

    find_entries(&analysis);
    for (uint32_t at = 0; at < code->size_bytes; at++)
        if (analysis.places[at].marks & MARK_ENTRY && analysis.places[at].shape == UNVISITED)
            follow_entry(&analysis, at);
    follow_the_rest(&analysis);
    report(&analysis, add_row, context);

    free(analysis.places);
    vec_free(&analysis.shapes);
    vec_free(&analysis.visited);
    table_free(&analysis.never_return);
}
