#include "elf/image.h"

#include <sys/mman.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/table.h"
#include "elf/elf_file.h"

struct image *image_new(void) {
    struct image *image = xnew(struct image, 1);
    atomic_init(&image->references, 1);
    /* Early in boot there is no randomness yet; the place and time of birth are unique too. */
    if (getrandom(&image->serial, sizeof(image->serial), GRND_NONBLOCK) < 0)
        image->serial = hash_mix(hash_mix(0, (uintptr_t)image), (uint64_t)monotonic_ns());
    return image;
}

struct image *image_ref(struct image *image) {
    if (image)
        atomic_fetch_add_explicit(&image->references, 1, memory_order_relaxed);
    return image;
}

void image_unref(struct image *image) {
    /* Acquire and release, so that every other owner's use comes before the freeing. */
    if (!image || atomic_fetch_sub_explicit(&image->references, 1, memory_order_acq_rel) > 1)
        return;
    if (image->elf)
        elf_file_free(image->elf);
    if (image->mapping)
        munmap(image->mapping, image->mapping_bytes);
    for (size_t i = 0; i < ARRAY_LEN(image->allocations); i++)
        free(image->allocations[i]);
    vec_free(&image->guide.before);
    free(image);
}

static int open_archive(int fd, struct image **ret, struct error *err) {
    AUTO(buffer_free) struct buffer table = {};
    int r = image_build_table(fd, -1, &table, err);
    if (r >= 0)
        r = image_borrow_table(table.data, table.len, ret, err);
    if (r >= 0)
        (*ret)->allocations[1] = TAKE_PTR(table.data);
    return r;
}

int image_open_elf(int elf_fd, int debug_fd, struct image **ret, struct error *err) {
    AUTO(zip_free) struct zip zip = {};
    if (zip_list(elf_fd, &zip))
        return open_archive(elf_fd, ret, err);
    AUTO(image_unrefp) struct image *image = image_new();
    int r = elf_file_open(elf_fd, debug_fd, &image->layout, &image->elf, err);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(image);
    return 0;
}

const struct build_id *image_build_id(const struct image *image) {
    return &image->layout.build_id;
}

const struct debug_link *image_debug_link(const struct image *image) {
    return &image->layout.link;
}

bool image_has_debug_symbols(const struct image *image) {
    return image->layout.has_debug_symbols;
}

uint64_t image_serial(const struct image *image) {
    return image->serial;
}

bool layout_address(const struct layout *layout, uint64_t offset, uint64_t *ret) {
    for (uint32_t i = 0; i < layout->segment_count; i++) {
        const struct load_segment *segment = &layout->segments[i];
        if (offset >= segment->offset && offset - segment->offset < segment->size_bytes) {
            *ret = offset - segment->offset + segment->address;
            return true;
        }
    }
    return false;
}

uint64_t image_address(const struct image *image, uint64_t offset) {
    uint64_t address;
    return layout_address(&image->layout, offset, &address) ? address : offset;
}

void image_load(struct image *image) {
    if (image->elf)
        elf_file_load(image->elf);
}

static const struct range *function_at(struct image *image, uint64_t address) {
    return image->elf ? elf_file_find_function(image->elf, address)
                      : ranges_find_guided(&image->guide, image->parts.functions,
                                           image->parts.function_count, address);
}

bool image_find_function(struct image *image, uint64_t offset, struct image_function *ret) {
    uint64_t address;
    const struct range *found =
        layout_address(&image->layout, offset, &address) ? function_at(image, address) : NULL;
    if (!found)
        return false;
    *ret = (struct image_function){.start = found->address - found->lead_bytes};
    if (image->elf) {
        ret->name = image->elf->names.items[found->name];
    } else {
        ret->name = found->name ? image->parts.strings + found->name : NULL;
        ret->module = found->tag ? image->parts.strings + found->tag : NULL;
    }
    return true;
}

bool image_find_extent(struct image *image, uint64_t offset, struct image_extent *ret) {
    uint64_t address;
    const struct range *found =
        layout_address(&image->layout, offset, &address) ? function_at(image, address) : NULL;
    if (found)
        *ret = (struct image_extent){offset - (address - found->address), found->size_bytes,
                                     found->name};
    return found;
}

const struct cfi_op *image_find_cfi(struct image *image, uint64_t offset) {
    uint64_t address;
    if (!layout_address(&image->layout, offset, &address))
        return NULL;
    return image->elf ? elf_file_find_cfi(image->elf, address)
                      : table_find_cfi(&image->parts, address);
}

uint64_t image_kernel_symbol(const struct image *image, const char *name) {
    const struct table_parts *parts = &image->parts;
    for (size_t i = 0; i < parts->function_count; i++)
        if (streq(parts->strings + parts->functions[i].name, name))
            return parts->functions[i].address;
    return 0;
}

int alias_compare(const char *a, const char *b) {
    if (streq(a, b))
        return 0;
    size_t a_underscores = strspn(a, "_"), b_underscores = strspn(b, "_");
    if (a_underscores != b_underscores)
        return COMPARE(a_underscores, b_underscores);
    size_t a_length = strlen(a), b_length = strlen(b);
    return a_length != b_length ? COMPARE(a_length, b_length) : strcmp(a, b);
}
