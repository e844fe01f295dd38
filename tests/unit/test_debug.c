/* Debug information of this very program, and answers that an inspector might forge. */
#include <fcntl.h>
#include <link.h>

#include "debuginfo/debug.h"
#include "unit.h"

static __attribute__((noinline)) uint64_t own_call(void) {
    __asm__ volatile("");
    return (uintptr_t)__builtin_return_address(0) - 1 - _r_debug.r_map->l_addr;
}

static volatile uint64_t call_address;
static uint32_t call_line;

static inline __attribute__((always_inline)) void inner(void) {
    call_line = __LINE__, call_address = own_call();
}

static void read_own(struct buffer *out) {
    AUTO(debug_files_close)
    struct debug_files files = {open("/proc/self/exe", O_RDONLY | O_CLOEXEC), -1, true};
    struct debug_traits traits;
    assert_int_equal(debug_probe(NULL, files.fd, PROBE_CONTENTS, &traits), 0);
    if (!traits.has_lines) {
        print_message("this build has no debug information\n");
        skip();
    }
    uint64_t addresses[] = {call_address, UINT64_MAX};
    debug_read(&files, addresses, ARRAY_LEN(addresses), out);
}

static void an_inlined_call_has_the_line_that_the_compiler_knew(void **state) {
    inner();
    uint32_t outer_line = __LINE__ - 1;
    AUTO(buffer_free) struct buffer bytes = {};
    AUTO(debug_answer_free) struct debug_answer answer = {};
    read_own(&bytes);
    assert_int_equal(debug_answer_parse(&answer, bytes.data, bytes.len, 2, NULL), 0);
    const char **texts = answer.texts.items;
    const struct debug_frame *frames = answer.frames.items;
    assert_string_equal(texts[answer.places.items[0].symbol], __func__);
    assert_int_equal(answer.places.items[0].frame_count, 2);
    assert_string_equal(texts[frames[0].function], __func__);
    assert_int_equal(frames[0].line, outer_line);
    assert_int_equal(frames[0].first_line, outer_line - 1);
    assert_string_equal(texts[frames[1].function], "inner");
    assert_int_equal(frames[1].line, call_line);
    assert_non_null(strstr(texts[frames[1].file], "test_debug.c"));
    assert_int_equal(answer.places.items[1].symbol + answer.places.items[1].frame_count, 0);
}

static void a_forged_answer_is_refused_or_stays_in_bounds(void **state) {
    inner();
    AUTO(buffer_free) struct buffer bytes = {};
    read_own(&bytes);
    for (size_t at = 0; at < bytes.len; at++) {
        AUTO(debug_answer_free) struct debug_answer cut = {};
        /* The call sites and first lines at the end are optional, so two cuts leave an answer. */
        if (debug_answer_parse(&cut, bytes.data, at, 2, NULL) >= 0) {
            size_t rest = bytes.len - at - cut.frames.len;
            assert_true(rest == 0 || (rest == cut.places.len && !cut.places.items[0].calls));
            assert_int_equal(cut.frames.items[0].first_line, 0);
        }
        AUTO_FREE uint8_t *copy = xmemdup(bytes.data, bytes.len);
        for (unsigned value = 0; value <= UINT8_MAX; value++) {
            AUTO(debug_answer_free) struct debug_answer answer = {};
            copy[at] = (uint8_t)value;
            if (debug_answer_parse(&answer, copy, bytes.len, 2, NULL) < 0)
                continue;
            vec_foreach(place, &answer.places)
                assert_true(place->symbol < answer.texts.len &&
                            place->first_frame + place->frame_count <= answer.frames.len);
            vec_foreach(frame, &answer.frames)
                assert_true(MAX(frame->function, frame->file) < answer.texts.len);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_inlined_call_has_the_line_that_the_compiler_knew),
        cmocka_unit_test(a_forged_answer_is_refused_or_stays_in_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
