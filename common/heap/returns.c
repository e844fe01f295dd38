#include "heap/returns.h"

#include "elf/table_functions.h"
#include "machine/instruction.h"

#ifdef __x86_64__
#define NATIVE_MACHINE machine_x86_64
#else
#define NATIVE_MACHINE machine_aarch64
#endif

struct walk {
    struct image *image;
    const code_offsets *skipped;
    struct image_extent functions[RETURNS_MAX_FUNCTIONS];
    size_t count, jumps;
};

struct stub_search {
    const char *name;
    size_t length;
    struct image_extent *found;
};

static void compare_name(void *context, const char *name, struct image_extent extent) {
    const struct stub_search *search = context;
    if (strncmp(name, search->name, search->length) == 0 && !name[search->length])
        *search->found = extent;
}

/* A library jumps to its own exported functions through its PLT. */
static void pass_stub(struct image *image, struct image_extent *extent) {
    struct image_function function;
    const char *suffix = image_find_function(image, extent->offset, &function) && function.name
                             ? strstr(function.name, "@plt")
                             : NULL;
    if (suffix)
        image_table_visit_functions(
            image, compare_name,
            &(struct stub_search){function.name, (size_t)(suffix - function.name), extent});
}

static void follow(struct walk *walk, uint64_t target) {
    struct image_extent extent;
    if (walk->count == RETURNS_MAX_FUNCTIONS || walk->jumps++ >= RETURNS_MAX_JUMPS ||
        !image_find_extent(walk->image, target, &extent))
        return;
    pass_stub(walk->image, &extent);
    for (size_t i = 0; i < walk->count; i++)
        if (walk->functions[i].offset == extent.offset)
            return;
    vec_foreach(offset, walk->skipped) {
        if (*offset == extent.offset)
            return;
    }
    walk->functions[walk->count++] = extent;
}

static bool sweep(struct walk *walk, struct code_reader code, struct image_extent function,
                  code_offsets *returns) {
    if (function.size_bytes > RETURNS_MAX_FUNCTION_BYTES)
        return false;
    AUTO_FREE uint8_t *bytes = xmalloc(MAX(function.size_bytes, 1));
    if (!code.read(code.context, function.offset, bytes, function.size_bytes))
        return false;
    struct instruction instruction;
    for (size_t at = 0; at < function.size_bytes; at += instruction.size_bytes) {
        if (!instruction_decode(&NATIVE_MACHINE, bytes + at, function.size_bytes - at,
                                function.offset + at, &instruction))
            return false;
        if (instruction.flow == FLOW_RETURN)
            vec_push(returns, function.offset + at);
        bool jumps = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
        if (jumps && instruction.target &&
            instruction.target - function.offset >= function.size_bytes)
            follow(walk, instruction.target);
    }
    return true;
}

bool returns_find(struct image *image, struct code_reader code, struct image_extent function,
                  const code_offsets *skipped, code_offsets *returns) {
    struct walk walk = {image, skipped, {function}, 1};
    size_t before = returns->len;
    for (size_t i = 0; i < walk.count; i++) {
        if (!sweep(&walk, code, walk.functions[i], returns) || returns->len > ALLOCATOR_MAX_SITES) {
            returns->len = before;
            return false;
        }
    }
    return true;
}
