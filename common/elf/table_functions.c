#include "elf/table_functions.h"

#include "elf/contents.h"

static bool offset_of(const struct layout *layout, uint64_t address, uint64_t *ret) {
    for (uint32_t i = 0; i < layout->segment_count; i++) {
        const struct load_segment *segment = &layout->segments[i];
        if (address - segment->address < segment->size_bytes) {
            *ret = address - segment->address + segment->offset;
            return true;
        }
    }
    return false;
}

void image_table_visit_functions(const struct image *image, function_visit_fn visit,
                                 void *context) {
    for (size_t i = 0; i < image->parts.function_count; i++) {
        const struct range *function = &image->parts.functions[i];
        uint64_t offset;
        if (function->name && !function->lead_bytes &&
            offset_of(&image->layout, function->address, &offset))
            visit(context, image->parts.strings + function->name,
                  (struct image_extent){offset, function->size_bytes, true});
    }
}
