#include "lookups.h"

#include "elf/cfi.h"
#include "fuzz.h"
#include "unwind/unwind.h"

static int locate(void *image, uint64_t address, struct unwind_region *ret) {
    *ret = (struct unwind_region){.end = UINT64_MAX, .image = image};
    return address < ret->end ? 0 : -ENOENT;
}

/* Every register and every word of the stack is near `offset`, so each serves as an address of code
 * and as one in the stack. */
static void unwind_from(struct image *image, uint64_t offset, enum unwind_arch arch) {
    static struct unwinder *unwinder;
    static struct unwind_frame frames[UNWIND_MAX_FRAMES];
    unwinder = unwinder ?: unwinder_new();
    uint64_t registers[64], stack[32];
    for (size_t i = 0; i < ARRAY_LEN(registers); i++)
        registers[i] = offset;
    for (size_t i = 0; i < ARRAY_LEN(stack); i++)
        stack[i] = offset + 16 + 8 * i;
    struct unwind_input input = {
        .arch = arch,
        .register_mask = unwind_register_mask(arch),
        .registers = registers,
        .stack = stack,
        .stack_bytes = sizeof(stack),
        .locate = locate,
        .context = image,
    };
    size_t count;
    unwind_stack(unwinder, &input, frames, &count);
}

void look_up(struct image *image, uint64_t offset) {
    struct image_function function;
    if (image_find_function(image, offset, &function)) {
        require(function.start <= image_address(image, offset), "%" PRIx64, offset);
        touch_text(function.name);
        touch_text(function.module);
    }
    const struct cfi_op *cfi = image_find_cfi(image, offset);
    if (!cfi)
        return;
    for (size_t i = 0; cfi[i].code != CFI_END; i++)
        require(i + 1 < CFI_MAX_OPS, "the rule at %" PRIx64 " has no end", offset);
    unwind_from(image, offset, UNWIND_ARCH_X86_64);
    unwind_from(image, offset, UNWIND_ARCH_AARCH64);
}
