/* A table that names only some of an image's addresses, and unwinds none. */
#include "base/intern.h"
#include "elf/contents.h"

struct excerpt {
    range_list functions;
    struct buffer strings;
    struct strings names;
    VEC(uint32_t) positions; /* in `strings`, by id in `names` */
};

static uint32_t place_name(struct excerpt *excerpt, const char *name) {
    if (!name)
        return 0;
    uint32_t id = strings_intern(&excerpt->names, name);
    if (id == excerpt->positions.len) {
        vec_push(&excerpt->positions, (uint32_t)excerpt->strings.len);
        buffer_put_string(&excerpt->strings, name);
    }
    return excerpt->positions.items[id];
}

int image_build_excerpt(struct image *image, uint64_t bias, const uint64_t *offsets, size_t count,
                        struct buffer *out, struct error *err) {
    struct excerpt excerpt = {};
    buffer_put_u8(&excerpt.strings, 0);
    for (size_t i = 0; i < count; i++) {
        struct image_function found;
        if (!image_find_function(image, offsets[i] + bias, &found))
            continue;
        struct range range = {image_address(image, offsets[i]), 1,
                              (uint32_t)(image_address(image, offsets[i] + bias) - found.start)};
        range.name = place_name(&excerpt, found.name);
        range.tag = place_name(&excerpt, found.module);
        vec_push(&excerpt.functions, range);
    }
    ranges_sort(&excerpt.functions);
    ranges_flatten(&excerpt.functions);

    struct table_parts parts = {
        .functions = excerpt.functions.items,
        .function_count = excerpt.functions.len,
        .strings = (const char *)excerpt.strings.data,
        .string_bytes = excerpt.strings.len,
    };
    int r = table_write(&image->layout, &parts, out, err);
    vec_free(&excerpt.functions);
    buffer_free(&excerpt.strings);
    strings_free(&excerpt.names);
    vec_free(&excerpt.positions);
    return r;
}
