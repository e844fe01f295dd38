#include "query/spool.h"
#include "unit.h"

#define SHARDS 3
#define SAMPLES 200000

struct heard {
    uint64_t count, period_sum;
    int64_t latest_usec;
};

static int hear(void *context, const struct spooled *sample, struct error *err) {
    struct heard *heard = context;
    assert_true(sample->time_usec >= heard->latest_usec);
    assert_int_equal(sample->period, sample->order + 1);
    heard->latest_usec = sample->time_usec;
    heard->period_sum += sample->period;
    heard->count++;
    return 0;
}

/* Each sample is up to `disorder_usec` later than its turn. */
static struct spool *fill(uint64_t disorder_usec) {
    struct spool *spool = NULL;
    assert_int_equal(spool_open(NULL, SHARDS, &spool, NULL), 0);
    for (uint64_t i = 0; i < SAMPLES; i++) {
        struct spooled sample = {(int64_t)(i + hash_mix(1, i) % disorder_usec), i, i + 1,
                                 .key.stack = (uint32_t)(i % 2)};
        spool_add(spool, (unsigned)(i / 1000 % SHARDS), &sample);
    }
    return spool;
}

static void every_sample_comes_back_once_and_in_order(void **state) {
    static const uint64_t disorders_usec[] = {1, 5000, UINT32_MAX};
    for (size_t i = 0; i < ARRAY_LEN(disorders_usec); i++) {
        struct spool *spool = fill(disorders_usec[i]);
        struct heard heard = {};
        assert_int_equal(spool_replay(spool, hear, &heard, NULL), 0);
        assert_int_equal(heard.count, SAMPLES);
        assert_int_equal(heard.period_sum, (uint64_t)SAMPLES * (SAMPLES + 1) / 2);
        spool_free(spool);
    }
}

static void the_samples_of_a_dropped_stack_are_left_out(void **state) {
    struct spool *spool = fill(5000);
    for (struct spool_shard *shard = spool->shards; shard < spool->shards + SHARDS; shard++) {
        vec_push(&shard->labels, 0);
        vec_push(&shard->stacks, SPOOL_DROPPED);
        vec_push(&shard->stacks, 7);
    }
    struct heard heard = {};
    assert_int_equal(spool_replay(spool, hear, &heard, NULL), 0);
    assert_int_equal(heard.count, SAMPLES / 2);
    assert_int_equal(heard.period_sum, (uint64_t)SAMPLES / 2 * (SAMPLES / 2 + 1));
    spool_free(spool);
}

static void the_file_stays_within_a_lowered_limit(void **state) {
    struct spool *spool = fill(1);
    struct error err;
    spool_limit(spool, (SAMPLES - 1) * sizeof(struct spooled));
    assert_int_equal(spool_replay(spool, hear, &(struct heard){}, &err), -E2BIG);
    assert_true(lseek(spool->fd, 0, SEEK_END) < (off_t)(SAMPLES * sizeof(struct spooled)));
    spool_free(spool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sample_comes_back_once_and_in_order),
        cmocka_unit_test(the_samples_of_a_dropped_stack_are_left_out),
        cmocka_unit_test(the_file_stays_within_a_lowered_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
