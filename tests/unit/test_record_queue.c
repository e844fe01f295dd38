/* The queue between the reader and the sample processor, with nobody emptying it. */
#include "unit.h"

#include <malloc.h>

#include "record/record_queue.h"

#define LIMIT_BYTES (4 * MIB)
#define SESSION SLOT_MASK(5)
#define ROUNDS 40000

static const uint8_t stack[4096];

static void send_everything(struct record_queue *queue, int64_t time_ns) {
    struct process *process = xnew(struct process, 1);
    struct sample_message sample = {
        .sample = {.origin.time_ns = time_ns, .stack = stack, .stack_bytes = sizeof(stack)}};
    record_queue_sample(queue, SESSION, &sample);
    record_queue_sideband(queue, SESSION,
                          &(struct sideband_message){{.time_ns = time_ns, .text = ""}, process});
    record_queue_forget(queue, process);
    record_queue_loss(queue, SESSION, time_ns, LOSS_THROTTLED, 1, "");
    record_queue_message(
        queue, &(struct message){.type = MESSAGE_TICK, .sessions = SESSION, .time_ns = time_ns});
    record_queue_send(queue);
}

struct received {
    uint64_t shallow, samples, sidebands, forgotten, lost[LOSS_KINDS];
    int64_t first_lost_ns[LOSS_KINDS], last_sample_ns, gap_since_ns, gap_until_ns;
};

static void receive_message(const struct message *message, struct received *got) {
    got->sidebands += message->type == MESSAGE_SIDEBAND;
    if (message->type == MESSAGE_SAMPLE) {
        got->samples++;
        got->shallow += message->sample.sample.stack_bytes < sizeof(stack);
        got->last_sample_ns = message->time_ns;
    } else if (message->type == MESSAGE_LOSS) {
        int64_t *first_ns = &got->first_lost_ns[message->loss.kind];
        got->lost[message->loss.kind] += message->loss.count;
        *first_ns = *first_ns ?: message->time_ns;
    } else if (message->type == MESSAGE_GAP) {
        got->gap_since_ns = got->gap_since_ns ?: message->gap.since_ns;
        got->gap_until_ns = message->gap.until_ns;
    }
}

static struct received receive_all(struct record_queue *queue) {
    struct received got = {};
    for (struct message_batch batch; record_queue_receive(queue, false, &batch);) {
        for (size_t at = 0; at < batch.size_bytes;) {
            const struct message *message = (const struct message *)(batch.messages + at);
            receive_message(message, &got);
            at += message->size_bytes;
        }
        for (; batch.forgotten; got.forgotten++)
            free(TAKE(batch.forgotten, batch.forgotten->next_forgotten));
    }
    return got;
}

static void it_sheds_depth_then_samples_then_task_records_and_says_so(void **state) {
    AUTO(record_queue_free) struct record_queue queue;
    record_queue_init(&queue, LIMIT_BYTES);
    for (int64_t round = 1; round <= ROUNDS; round++)
        send_everything(&queue, round);
    record_queue_message(&queue, &(struct message){.type = MESSAGE_SYNC, .sessions = SESSION});
    record_queue_send(&queue);

    struct received got = receive_all(&queue);
    assert_in_range(got.first_lost_ns[LOSS_STACKS], 2, got.first_lost_ns[LOSS_SAMPLES] - 1);
    assert_in_range(got.first_lost_ns[LOSS_SAMPLES], 2, got.first_lost_ns[LOSS_RECORDS] - 1);
    assert_true(queue.dropped_sideband);
    assert_int_equal(got.lost[LOSS_STACKS], got.shallow);
    assert_int_equal(got.lost[LOSS_SAMPLES], ROUNDS - got.samples);
    assert_int_equal(got.lost[LOSS_RECORDS], ROUNDS - got.sidebands);
    assert_int_equal(got.lost[LOSS_THROTTLED], ROUNDS);
    assert_int_equal(got.forgotten, got.sidebands);
    assert_int_equal(got.gap_since_ns, got.last_sample_ns + 1);
    assert_true(got.gap_until_ns > ROUNDS);
}

static void an_ordinary_users_samples_leave_room_for_an_administrators(void **state) {
    AUTO(record_queue_free) struct record_queue queue;
    record_queue_init(&queue, LIMIT_BYTES);
    queue.restricted = SESSION;
    struct sample_message sample = {.sample = {.stack = stack, .stack_bytes = sizeof(stack)}};
    for (int round = 0; round < ROUNDS; round++)
        record_queue_sample(&queue, SESSION, &sample);
    record_queue_sample(&queue, SESSION | SLOT_MASK(0), &sample);
    assert_true(queue.shed[__builtin_ctzll(SESSION)].counts[LOSS_SAMPLES] > 0);
    assert_int_equal(queue.shed[0].counts[LOSS_SAMPLES], 0);
}

static size_t allocated_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void it_stays_within_its_limit_whatever_is_sent(void **state) {
    size_t before_bytes = allocated_bytes();
    AUTO(record_queue_free) struct record_queue queue;
    record_queue_init(&queue, LIMIT_BYTES);
    for (int64_t round = 1; round <= ROUNDS; round++) {
        send_everything(&queue, round);
        record_queue_sideband(&queue, SESSION,
                              &(struct sideband_message){{.text = ""}, .from_proc = true});
        record_queue_counts(&queue, SESSION, &(struct counts_message){.owner = OWNER_NOBODY},
                            &(struct group_reading){}, GROUP_MAX_EVENTS);
        record_queue_gap(&queue, SESSION, (struct gap_message){round, round + 1, false, ""});
    }
    size_t after_bytes = allocated_bytes();
    size_t process_bytes = receive_all(&queue).forgotten * 2 * sizeof(struct process);
    assert_true(after_bytes - before_bytes <= LIMIT_BYTES + process_bytes);
}

static void stacks_larger_than_a_chunk_arrive_whole_and_in_order(void **state) {
    static const size_t sizes_bytes[] = {100, MIB, 200 * KIB, 200 * KIB, 256 * KIB, 8};
    AUTO_FREE uint8_t *bytes = xnew(uint8_t, MIB);
    for (size_t i = 0; i < MIB; i++)
        bytes[i] = (uint8_t)(i % 251);
    AUTO(record_queue_free) struct record_queue queue;
    record_queue_init(&queue, 32 * MIB);
    for (size_t i = 0; i < ARRAY_LEN(sizes_bytes); i++)
        record_queue_sample(
            &queue, SESSION,
            &(struct sample_message){.sample = {.stack = bytes, .stack_bytes = sizes_bytes[i]}});
    record_queue_send(&queue);

    size_t count = 0;
    for (struct message_batch batch; record_queue_receive(&queue, false, &batch);) {
        for (size_t at = 0; at < batch.size_bytes; count++) {
            struct message *message = (struct message *)(batch.messages + at);
            message_open(message);
            assert_in_range(count, 0, ARRAY_LEN(sizes_bytes) - 1);
            assert_int_equal(message->sample.sample.stack_bytes, sizes_bytes[count]);
            assert_memory_equal(message->sample.sample.stack, bytes, sizes_bytes[count]);
            at += message->size_bytes;
        }
    }
    assert_int_equal(count, ARRAY_LEN(sizes_bytes));
    assert_in_range(queue.chunks, 1, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_sheds_depth_then_samples_then_task_records_and_says_so),
        cmocka_unit_test(an_ordinary_users_samples_leave_room_for_an_administrators),
        cmocka_unit_test(it_stays_within_its_limit_whatever_is_sent),
        cmocka_unit_test(stacks_larger_than_a_chunk_arrive_whole_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
