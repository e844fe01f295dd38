/* Sorting and searching ranges, against the plain ways of doing so. */
#include "elf/ranges.h"
#include "unit.h"

#define COUNT 1000

/* In order up to `sorted`. The last tenth lies far above, as the kernel's modules do. */
static range_list make_list(uint32_t sorted) {
    unsigned short state[3] = {1};
    range_list list = {};
    for (uint32_t i = 0; i < COUNT; i++) {
        uint64_t place = i < sorted ? i : (uint64_t)nrand48(state) % COUNT;
        vec_push(&list, {(place >= COUNT - COUNT / 10 ? GIB : 0) + 16 * place + 64, 9, .tag = i});
    }
    return list;
}

static void sorting_is_stable_however_much_is_in_order(void **state) {
    for (uint32_t sorted = 0; sorted <= COUNT; sorted += COUNT / 8) {
        AUTO(vec_free) range_list list = make_list(sorted);
        ranges_sort(&list);
        assert_int_equal(list.len, COUNT);
        for (const struct range *at = list.items + 1; at < list.items + COUNT; at++)
            assert_true((COMPARE(at->address, at[-1].address) ?: COMPARE(at->tag, at[-1].tag)) > 0);
    }
}

static void a_guide_changes_no_answer_near_or_far(void **state) {
    AUTO(vec_free) range_list list = make_list(COUNT);
    struct range_guide guide = ranges_guide(&list);
    assert_in_range(guide.shift, 1, 8);
    for (uint64_t base = 0; base <= GIB; base += GIB)
        for (uint64_t address = base; address < base + 64 * KIB; address++)
            assert_ptr_equal(ranges_find_guided(&guide, list.items, list.len, address),
                             ranges_find(list.items, list.len, address));
    vec_free(&guide.before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_is_stable_however_much_is_in_order),
        cmocka_unit_test(a_guide_changes_no_answer_near_or_far),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
