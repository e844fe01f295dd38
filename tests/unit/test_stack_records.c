/* From the records that the BPF programs write to samples. */
#include "unit.h"

#include "capture/bpf/bpf_source.h"

#define PART_BYTES 64

struct written {
    struct stack_record record;
    uint8_t data[PART_BYTES + TITLE_BYTES];
};

struct parser {
    struct stack_parts parts;
    struct sample_room room;
    struct sample_message message;
};

static void parser_free(struct parser *parser) {
    buffer_free(&parser->parts.bytes);
}

/* Each byte of its stack is its number, plus one. */
static struct written part_at(uint32_t part, uint32_t offset_bytes) {
    struct written written = {{.head.kind = BPF_RECORD_SAMPLE,
                               .part = part,
                               .stack_offset = offset_bytes,
                               .stack_bytes = PART_BYTES}};
    written.record.registers[PT_REGS_PC] = 0x1000;
    memset(written.data, (int)part + 1, PART_BYTES);
    return written;
}

static void add(struct parser *parser, struct written written) {
    stack_parts_add(&parser->parts, cursor_over(&written, sizeof(written)));
}

static bool parse(struct parser *parser, const struct written *written, size_t size_bytes) {
    parser->message = (struct sample_message){};
    return stack_record_parse(cursor_over(written, size_bytes), &parser->parts, STACKS_DWARF,
                              &parser->room, &parser->message);
}

static size_t stack_bytes_with(struct parser *parser, struct written last) {
    assert_true(parse(parser, &last, sizeof(last)));
    return parser->message.sample.stack_bytes;
}

static void parts_are_joined_with_zeroes_in_their_holes(void **state) {
    AUTO(parser_free) struct parser parser = {};
    uint8_t expected[1000 + PART_BYTES] = {};
    memset(expected + 8, 1, PART_BYTES);
    memset(expected + 8 + PART_BYTES, 2, PART_BYTES);
    memset(expected + 1000, 3, PART_BYTES);
    add(&parser, part_at(0, 500)); /* of a stack whose end was lost */
    add(&parser, part_at(0, 8));
    add(&parser, part_at(1, 8 + PART_BYTES));
    assert_int_equal(stack_bytes_with(&parser, part_at(2, 1000)), sizeof(expected));
    assert_memory_equal(parser.message.sample.stack, expected, sizeof(expected));
    assert_int_equal(stack_bytes_with(&parser, part_at(0, 0)), PART_BYTES);
}

static void a_stack_with_a_part_missing_or_overlapping_has_no_bytes(void **state) {
    AUTO(parser_free) struct parser parser = {};
    add(&parser, part_at(0, 0));
    assert_int_equal(stack_bytes_with(&parser, part_at(2, 1000)), 0);
    add(&parser, part_at(0, 0));
    assert_int_equal(stack_bytes_with(&parser, part_at(1, PART_BYTES - 1)), 0);
    add(&parser, part_at(0, 0));
    assert_int_equal(stack_bytes_with(&parser, part_at(1, 100)), 100 + PART_BYTES);
    assert_int_equal(stack_bytes_with(&parser, part_at(2, 1000)), 0);
}

static void a_record_that_is_cut_or_claims_too_much_is_refused(void **state) {
    AUTO(parser_free) struct parser parser = {};
    struct written written = part_at(0, 0);
    for (size_t size_bytes = 0; size_bytes < sizeof(written.record) + PART_BYTES; size_bytes++)
        assert_false(parse(&parser, &written, size_bytes));
    struct stack_record *record = &written.record;
    __u32 *fields[] = {&record->stack_offset, &record->stack_bytes, &record->kernel_bytes,
                       &record->user_bytes, &record->title_bytes};
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        written = part_at(0, 0);
        *fields[i] = UINT32_MAX;
        assert_false(parse(&parser, &written, sizeof(written)));
    }
}

static void a_title_is_the_arguments_or_what_was_written_over_them(void **state) {
    static const struct {
        char bytes[24];
        uint32_t argument_bytes;
        const char *title;
    } rows[] = {
        {"psql\0-c\0x\0KEY=secret", 10, "psql -c x"},
        {"idle\0\0\0\0\0\0KEY=secret", 10, "idle"},
        {"app: a long title\0t", 10, "app: a long title"},
        {"KEY=secret", 0, ""},
        {"one\0two\0threeeeeeeeeeee", TITLE_BYTES + 1, "one two threeeeeeeeeeee"},
    };
    AUTO(parser_free) struct parser parser = {};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct written written = part_at(0, 0);
        memcpy(written.data + PART_BYTES, rows[i].bytes, sizeof(rows[i].bytes));
        written.record.title_bytes = sizeof(rows[i].bytes);
        written.record.argument_bytes = rows[i].argument_bytes;
        assert_true(parse(&parser, &written, sizeof(written)));
        assert_string_equal(parser.message.title, rows[i].title);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_are_joined_with_zeroes_in_their_holes),
        cmocka_unit_test(a_stack_with_a_part_missing_or_overlapping_has_no_bytes),
        cmocka_unit_test(a_record_that_is_cut_or_claims_too_much_is_refused),
        cmocka_unit_test(a_title_is_the_arguments_or_what_was_written_over_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
