/* Asks an ELF file for everything that it could be asked, and writes the answers as a table. */
#include "image/elf_file.h"

#define ROWS_PER_BLOCK 32

struct builder {
    range_list functions;
    struct buffer strings, rows;
    VEC(struct row_block) blocks;
    VEC(struct rule_op) ops;
    struct strings rules;
    VEC(uint32_t) rule_positions; /* in `ops`, by id in `rules` */
    uint64_t rows_end;            /* the address where the last row ends */
    size_t row_count;
};

static void builder_free(struct builder *builder) {
    vec_free(&builder->functions);
    buffer_free(&builder->strings);
    buffer_free(&builder->rows);
    vec_free(&builder->blocks);
    vec_free(&builder->ops);
    strings_free(&builder->rules);
    vec_free(&builder->rule_positions);
}

static void add_functions(struct builder *builder, const struct elf_file *file) {
    AUTO_FREE uint32_t *positions = xnew(uint32_t, file->names.len);
    buffer_put_u8(&builder->strings, 0);
    vec_foreach(function, &file->functions) {
        /* Names can overlap in the file, so their sum has no other bound. The writer refuses. */
        if (builder->strings.len > 2 * GIB)
            return;
        if (function->name && !positions[function->name]) {
            positions[function->name] = (uint32_t)builder->strings.len;
            buffer_put_string(&builder->strings, file->names.items[function->name]);
        }
        struct range *copy = vec_push(&builder->functions, *function);
        copy->name = positions[function->name];
        copy->tag = 0;
    }
}

static uint32_t place_rule(struct builder *builder, const struct rule *rule) {
    if (rule->count == 0)
        return 0;
    uint32_t id = strings_intern_bytes(&builder->rules, rule->ops, rule_bytes(rule));
    if (id == builder->rule_positions.len) {
        vec_push(&builder->rule_positions, (uint32_t)builder->ops.len);
        for (size_t i = 0; i < rule->count; i++)
            vec_push(&builder->ops, rule->ops[i]);
    }
    return builder->rule_positions.items[id];
}

static void add_row(struct builder *builder, uint64_t end, uint32_t rule_position) {
    if (builder->row_count++ % ROWS_PER_BLOCK == 0)
        vec_push(&builder->blocks, (struct row_block){builder->rows_end, builder->rows.len});
    buffer_put_varint(&builder->rows, end - builder->rows_end);
    buffer_put_varint(&builder->rows, rule_position);
    builder->rows_end = end;
}

static void add_rules(struct builder *builder, struct elf_file *file) {
    vec_push(&builder->ops, (struct rule_op){RULE_END});
    vec_foreach(span, &file->spans) {
        if (span->address > builder->rows_end)
            add_row(builder, span->address, 0);
        while (builder->rows_end < range_end(span)) {
            struct rule rule;
            uint64_t end = rules_read(file, span, builder->rows_end, &rule);
            add_row(builder, end, place_rule(builder, &rule));
        }
    }
}

int image_build_table(int elf_fd, int debug_fd, struct buffer *out, struct error *err) {
    struct layout layout = {};
    AUTO(elf_file_freep) struct elf_file *file = NULL;
    int r = elf_file_open(elf_fd, debug_fd, &layout, &file, err);
    if (r < 0)
        return r;
    elf_file_load(file);
    if (file->changed)
        return error_set(err, ERROR_FAILED, "the file changed while it was being read");

    AUTO(builder_free) struct builder builder = {};
    add_functions(&builder, file);
    add_rules(&builder, file);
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
