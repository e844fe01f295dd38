/* Asks an ELF file for everything that it could be asked, and writes the answers as a table. */
#include "elf/elf_file.h"

#define ROWS_PER_BLOCK 32

struct builder {
    range_list functions;
    struct buffer strings, rows;
    VEC(struct row_block) blocks;
    VEC(struct cfi_op) ops;
    struct strings cfi_rows;
    VEC(uint32_t) cfi_positions; /* in `ops`, by id in `cfi_rows` */
    uint64_t rows_end;           /* the address where the last row ends */
    size_t row_count;
};

static void builder_free(struct builder *builder) {
    vec_free(&builder->functions);
    buffer_free(&builder->strings);
    buffer_free(&builder->rows);
    vec_free(&builder->blocks);
    vec_free(&builder->ops);
    strings_free(&builder->cfi_rows);
    vec_free(&builder->cfi_positions);
}

/* The addresses of a file that go into the table, and what is added to each on the way. */
struct window {
    uint64_t start, end, shift;
    uint32_t module; /* a position in the strings, or 0 */
};

static bool is_within(const struct window *window, const struct range *range) {
    return range->address - range->lead_bytes >= window->start && range_end(range) <= window->end;
}

static void add_functions(struct builder *builder, const struct elf_file *file,
                          const struct window *window) {
    AUTO_FREE uint32_t *positions = xnew(uint32_t, file->names.len);
    vec_foreach(function, &file->functions) {
        /* Names can overlap in the file, so their sum has no other bound. The writer refuses. */
        if (builder->strings.len > 2 * GIB)
            return;
        if (!is_within(window, function))
            continue;
        if (function->name && !positions[function->name]) {
            positions[function->name] = (uint32_t)builder->strings.len;
            buffer_put_string(&builder->strings, file->names.items[function->name]);
        }
        struct range *copy = vec_push(&builder->functions, *function);
        copy->address += window->shift;
        copy->name = positions[function->name];
        copy->tag = window->module;
    }
}

static uint32_t place_cfi(struct builder *builder, const struct cfi *cfi) {
    if (cfi->count == 0)
        return 0;
    uint32_t id = strings_intern_bytes(&builder->cfi_rows, cfi->ops, cfi_bytes(cfi));
    if (id == builder->cfi_positions.len) {
        vec_push(&builder->cfi_positions, (uint32_t)builder->ops.len);
        for (size_t i = 0; i < cfi->count; i++)
            vec_push(&builder->ops, cfi->ops[i]);
    }
    return builder->cfi_positions.items[id];
}

static void add_row(struct builder *builder, uint64_t end, uint32_t cfi_position) {
    if (builder->row_count++ % ROWS_PER_BLOCK == 0)
        vec_push(&builder->blocks, (struct row_block){builder->rows_end, builder->rows.len});
    buffer_put_varint(&builder->rows, end - builder->rows_end);
    buffer_put_varint(&builder->rows, cfi_position);
    builder->rows_end = end;
}

static void add_cfi(struct builder *builder, struct elf_file *file, const struct window *window) {
    vec_foreach(span, &file->spans) {
        if (!is_within(window, span))
            continue;
        if (span->address + window->shift > builder->rows_end)
            add_row(builder, span->address + window->shift, 0);
        for (uint64_t at = span->address; at < range_end(span);) {
            struct cfi cfi;
            at = cfi_read(file, span, at, &cfi);
            add_row(builder, at + window->shift, place_cfi(builder, &cfi));
        }
    }
}

static int add_file(struct builder *builder, int elf_fd, int debug_fd, struct layout *layout,
                    struct error *err) {
    AUTO(elf_file_freep) struct elf_file *file = NULL;
    int r = elf_file_open(elf_fd, debug_fd, layout, &file, err);
    if (r < 0)
        return r;
    elf_file_load(file);
    if (file->changed)
        return error_set(err, ERROR_FAILED, "the file changed while it was being read");
    const struct window all = {.end = UINT64_MAX};
    add_functions(builder, file, &all);
    add_cfi(builder, file, &all);
    return 0;
}

static void add_member(struct builder *builder, int zip_fd, const struct zip_member *member) {
    struct layout layout = {};
    AUTO(elf_file_freep) struct elf_file *file = NULL;
    if (builder->strings.len > 2 * GIB || elf_file_open_member(zip_fd, member, &layout, &file) < 0)
        return;
    elf_file_load(file);
    uint32_t module = (uint32_t)builder->strings.len;
    buffer_put_string(&builder->strings, member->name);
    uint64_t done = 0;
    for (uint32_t i = 0; i < file->code_segment_count; i++) {
        const struct load_segment *segment = &layout.segments[i];
        if (segment->offset < done || segment->offset > member->size_bytes ||
            segment->size_bytes > member->size_bytes - segment->offset)
            continue;
        done = segment->offset + segment->size_bytes;
        struct window window = {segment->address, segment->address + segment->size_bytes,
                                member->offset + segment->offset - segment->address, module};
        add_functions(builder, file, &window);
        add_cfi(builder, file, &window);
    }
}

int image_build_table(int elf_fd, int debug_fd, struct buffer *out, struct error *err) {
    struct layout layout = {};
    AUTO(builder_free) struct builder builder = {};
    buffer_put_u8(&builder.strings, 0);
    vec_push(&builder.ops, (struct cfi_op){CFI_END});
    AUTO(zip_free) struct zip zip = {};
    if (zip_list(elf_fd, &zip)) {
        layout.segments[layout.segment_count++].size_bytes = INT64_MAX;
        vec_foreach(member, &zip.members)
            add_member(&builder, elf_fd, member);
    } else {
        int r = add_file(&builder, elf_fd, debug_fd, &layout, err);
        if (r < 0)
            return r;
    }
    struct table_parts parts = {
        .functions = builder.functions.items,
        .function_count = builder.functions.len,
        .blocks = builder.blocks.items,
        .block_count = builder.blocks.len,
        .ops = builder.ops.items,
        .op_count = builder.ops.len,
        .rows = builder.rows.data,
        .row_bytes = builder.rows.len,
        .strings = (const char *)builder.strings.data,
        .string_bytes = builder.strings.len,
    };
    return table_write(&layout, &parts, out, err);
}
