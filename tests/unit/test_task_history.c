/* Spaces and timelines, against arrays that hold every address at every instant. */
#include <stdio.h>

#include "maps/task_history.h"
#include "unit.h"

#define ADDRESSES 48
#define IDS 6
#define STEPS 400

struct flat_space {
    struct {
        uint32_t module; /* 0 where nothing is mapped */
        uint32_t offset;
    } at[ADDRESSES];
};

static struct mapping random_mapping(uint64_t *seed) {
    uint64_t start = test_random(seed) % ADDRESSES, end = start + test_random(seed) % 12;
    struct mapping mapping = {start, MIN(end, ADDRESSES), test_random(seed) % 1000};
    mapping.module = (uint32_t)(test_random(seed) % 5);
    return mapping;
}

static void flat_map(struct flat_space *flat, const struct mapping *mapping) {
    for (uint64_t address = mapping->start; address < mapping->end; address++) {
        flat->at[address].module = mapping->module;
        flat->at[address].offset =
            mapping->module ? (uint32_t)(mapping->offset + address - mapping->start) : 0;
    }
}

static void assert_space(const struct space *space, const struct flat_space *flat) {
    for (uint64_t address = 0; address < ADDRESSES; address++) {
        const struct mapping *found = space_find(space, address);
        assert_int_equal(found ? found->module : 0, flat->at[address].module);
        assert_int_equal(found ? found->offset + address - found->start : 0,
                         flat->at[address].offset);
    }
}

static void assert_ascending(void *context, const struct mapping *mapping) {
    uint64_t *end = context;
    assert_true(*end <= mapping->start && mapping->start < mapping->end);
    *end = mapping->end;
}

static void a_space_is_unchanged_by_those_made_from_it(void **state) {
    struct space *spaces[STEPS] = {};
    AUTO_FREE struct flat_space *flats = xnew(struct flat_space, STEPS);
    uint64_t seed = 1;
    for (size_t i = 1; i < STEPS; i++) {
        size_t from = i - 1 - test_random(&seed) % MIN(i, 4);
        struct mapping mapping = random_mapping(&seed);
        spaces[i] = mapping.module ? space_with(spaces[from], &mapping)
                                   : space_without(spaces[from], mapping.start, mapping.end);
        flats[i] = flats[from];
        flat_map(&flats[i], &mapping);
    }
    for (size_t i = 0; i < STEPS; i++) {
        assert_space(spaces[i], &flats[i]);
        space_visit(spaces[i], assert_ascending, &(uint64_t){0});
        space_unref(spaces[i]);
    }
}

static unsigned depth_of(const struct space *space) {
    if (!space)
        return 0;
    unsigned left = depth_of(space->left), right = depth_of(space->right);
    return 1 + MAX(left, right);
}

static void mappings_in_order_of_address_make_a_shallow_tree(void **state) {
    struct space *space = NULL;
    for (uint64_t page = 0; page < 16384; page++) {
        struct space *next = space_with(space, &(struct mapping){page << 12, (page + 1) << 12});
        space_unref(space);
        space = next;
    }
    assert_in_range(depth_of(space), 14, 56);
    space_unref(space);
}

struct world {
    char comms[IDS][16];
    struct flat_space spaces[IDS];
};

/* So few ids are reused all the time. */
static void change_something(struct task_history *task_history, struct world *world,
                             int64_t time_ns, uint64_t *seed) {
    int32_t id = (int32_t)(test_random(seed) % IDS);
    int32_t other = (id + 1 + (int32_t)(test_random(seed) % (IDS - 1))) % IDS;
    uint64_t choice = test_random(seed) % 12;
    struct sideband_record sideband = {SIDEBAND_FORK, id, id, .time_ns = time_ns,
                                       .fork = {other, other}};
    if (choice <= 2) { /* a process, a thread, and a process that was already there */
        sideband.pid = choice == 1 ? other : id;
        sideband.fork.described = choice == 2;
        memcpy(world->comms[id], world->comms[other], sizeof(world->comms[id]));
        if (choice != 1)
            world->spaces[id] = choice == 0 ? world->spaces[other] : (struct flat_space){};
    } else if (choice <= 4) {
        sideband.kind = choice == 3 ? SIDEBAND_RENAME : SIDEBAND_EXEC;
        snprintf(world->comms[id], sizeof(world->comms[id]), "n%u", (uint16_t)test_random(seed));
        sideband.text = world->comms[id];
        if (sideband.kind == SIDEBAND_EXEC)
            world->spaces[id] = (struct flat_space){};
    } else {
        sideband.kind = SIDEBAND_EXIT;
        struct mapping mapping = random_mapping(seed);
        flat_map(&world->spaces[id], &mapping);
        if (mapping.module)
            task_history_map(task_history, id, time_ns, &mapping);
        else
            task_history_unmap(task_history, id, time_ns, mapping.start, mapping.end);
    }
    task_history_apply(task_history, &sideband);
}

static void assert_world(const struct task_history *task_history, const struct world *world,
                         int64_t time_ns) {
    for (int32_t id = 0; id < IDS; id++) {
        const struct thread_state *thread = task_history_thread(task_history, id, time_ns);
        const struct process_state *process = task_history_process(task_history, id, time_ns);
        assert_string_equal(thread ? thread->comm : "", world->comms[id]);
        assert_space(process ? process->space : NULL, &world->spaces[id]);
        for (int32_t other = 0; process && other < id; other++) {
            const struct process_state *twin = task_history_process(task_history, other, time_ns);
            if (twin && twin->layout_id == process->layout_id)
                assert_space(twin->space, &world->spaces[id]);
        }
    }
}

static bool view_holds(const struct task_history *task_history, const struct task_view *view,
                       int32_t pid, int32_t tid, int64_t time_ns) {
    return view->thread == task_history_thread(task_history, tid, time_ns) &&
           view->process == task_history_process(task_history, pid, time_ns);
}

/* A view lasts for just as long as it is true. */
static void assert_view(const struct task_history *task_history, int32_t pid, int32_t tid,
                        int64_t time_ns) {
    struct task_view view = task_history_view(task_history, pid, tid, time_ns);
    assert_true(view.since_ns <= time_ns && time_ns < view.until_ns);
    assert_true(view_holds(task_history, &view, pid, tid, view.since_ns));
    assert_true(view_holds(task_history, &view, pid, tid, view.until_ns - 1));
    assert_true(view.since_ns == INT64_MIN ||
                !view_holds(task_history, &view, pid, tid, view.since_ns - 1));
    assert_true(view.until_ns == INT64_MAX ||
                !view_holds(task_history, &view, pid, tid, view.until_ns));
}

static void a_history_gives_each_instant_its_own_state(void **state) {
    AUTO(task_history_free) struct task_history task_history = {};
    AUTO_FREE struct world *worlds = xnew(struct world, STEPS);
    uint64_t seed = 2;
    for (int64_t step = 1; step < STEPS; step++) {
        worlds[step] = worlds[step - 1];
        for (int i = 0; i < 3; i++)
            change_something(&task_history, &worlds[step], step * 10, &seed);
    }
    for (int64_t step = 0; step < STEPS; step++) {
        assert_world(&task_history, &worlds[step], step * 10);
        assert_world(&task_history, &worlds[step], step * 10 + 9);
        for (int32_t id = 0; id < IDS; id++)
            assert_view(&task_history, id, (int32_t)(step % IDS), step * 10 + step % 2);
    }
}

static void nameless_threads_are_shown_by_their_ids(void **state) {
    char spare[COMM_BYTES];
    assert_string_equal(task_history_comm(NULL, 0, spare), "swapper");
    assert_string_equal(task_history_comm(&(struct thread_state){}, 42, spare), ":42");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_space_is_unchanged_by_those_made_from_it),
        cmocka_unit_test(mappings_in_order_of_address_make_a_shallow_tree),
        cmocka_unit_test(a_history_gives_each_instant_its_own_state),
        cmocka_unit_test(nameless_threads_are_shown_by_their_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
