/* The I/O pool and the writer, with jobs and tasks that block until the test lets them go. */
#include "unit.h"

#include <semaphore.h>

#include "base/file.h"
#include "io/io_pool.h"
#include "writer/writer.h"

struct job {
    struct io_job io;
    sem_t started, may_end, expired, released;
    bool ran;
};

static void run_job(struct io_job *io) {
    struct job *job = container_of(io, struct job, io);
    job->ran = true;
    sem_post(&job->started);
    sem_wait(&job->may_end);
}

static void expire_job(struct io_job *io) {
    sem_post(&container_of(io, struct job, io)->expired);
}

static void release_job(struct io_job *io) {
    sem_post(&container_of(io, struct job, io)->released);
}

static void submit_for(struct io_pool *pool, struct job *job, struct io_resource resource,
                       int64_t timeout_ns) {
    *job = (struct job){{run_job, expire_job, release_job, resource, 1, timeout_ns}};
    sem_t *all[] = {&job->started, &job->may_end, &job->expired, &job->released};
    for (size_t i = 0; i < ARRAY_LEN(all); i++)
        sem_init(all[i], 0, 0);
    io_pool_submit(pool, &job->io);
}

static void submit(struct io_pool *pool, struct job *job, uint64_t device, int64_t timeout_ns) {
    submit_for(pool, job, (struct io_resource){IO_DEVICE, device}, timeout_ns);
}

static void finish(struct job *job) {
    sem_post(&job->may_end);
    sem_wait(&job->released);
}

static void a_resource_that_hangs_holds_up_only_its_own_jobs(void **state) {
    struct io_pool *pool = io_pool_new();
    struct job hung, behind, urged, other;
    submit(pool, &hung, 1, 0);
    sem_wait(&hung.started);
    submit(pool, &behind, 1, 0);
    submit(pool, &urged, 1, 0);
    submit(pool, &other, 2, 0);
    finish(&other);
    assert_true(other.ran && !behind.ran && !urged.ran);

    io_pool_urge(pool, &urged.io);
    finish(&hung);
    sem_wait(&urged.started);
    assert_false(behind.ran);
    finish(&urged);
    finish(&behind);
    io_pool_free(pool);
}

static void an_overdue_job_expires_and_so_do_those_behind_it(void **state) {
    struct io_pool *pool = io_pool_new();
    struct job hung, behind, later;
    submit(pool, &hung, 1, NS_PER_MSEC);
    submit(pool, &behind, 1, 0);
    sem_wait(&hung.expired);
    sem_wait(&behind.expired);
    sem_wait(&behind.released);
    assert_false(behind.ran);
    assert_int_equal(sem_trywait(&hung.released), -1);

    finish(&hung);
    submit(pool, &later, 1, 0);
    finish(&later);
    assert_true(later.ran);
    io_pool_free(pool);
}

static void users_whose_devices_hang_leave_threads_for_others_and_for_root(void **state) {
    struct io_pool *pool = io_pool_new();
    struct job hung[IO_POOL_ORDINARY_THREADS], more;
    for (size_t i = 0; i < ARRAY_LEN(hung); i++) {
        uint64_t user = 1000 + i / IO_POOL_USER_THREADS;
        submit_for(pool, &hung[i], (struct io_resource){IO_DEVICE, i, user}, NS_PER_MSEC);
        sem_wait(&hung[i].expired);
        if (i + 1 == IO_POOL_USER_THREADS || i + 1 == IO_POOL_ORDINARY_THREADS) {
            user += i + 1 == IO_POOL_ORDINARY_THREADS;
            submit_for(pool, &more, (struct io_resource){IO_PROCESS, 1, user}, 0);
            finish(&more);
            assert_false(more.ran);
        }
    }
    submit(pool, &more, 0, 0);
    finish(&more);
    assert_true(more.ran);
    for (size_t i = 0; i < ARRAY_LEN(hung); i++) {
        finish(&hung[i]);
        assert_true(hung[i].ran);
    }
    io_pool_free(pool);
}

struct task {
    struct write_task write;
    int result;
    unsigned runs, releases;
    sem_t *may_end;
};

static int run_task(struct write_task *write) {
    struct task *task = container_of(write, struct task, write);
    task->runs++;
    if (task->may_end)
        sem_wait(task->may_end);
    return task->result;
}

static void release_task(struct write_task *write) {
    container_of(write, struct task, write)->releases++;
}

static void a_task_that_fails_is_tried_until_it_succeeds_or_is_cancelled(void **state) {
    struct writer *writer = writer_new_stepped();
    struct task kept = {{run_task, release_task}, -ENOSPC}, cancelled = kept;
    writer_schedule(writer, &kept.write);
    writer_schedule(writer, &kept.write);
    writer_schedule(writer, &cancelled.write);
    writer_step(writer);
    writer_detach(writer, &kept.write, false);
    writer_detach(writer, &cancelled.write, true);
    writer_step(writer);
    assert_true(kept.runs == 2 && kept.releases == 0 && kept.write.result == -ENOSPC);
    assert_true(cancelled.runs == 1 && cancelled.releases == 1);
    kept.result = 0;
    writer_step(writer);
    assert_true(kept.runs == 3 && kept.releases == 1);
    assert_true(writer_free(writer));
}

static void a_flush_gives_up_on_a_hung_disk_and_a_removed_directory_comes_back(void **state) {
    char path[] = "/tmp/perfd-writer-XXXXXX";
    assert_non_null(mkdtemp(path));
    AUTO(state_dir_close) struct state_dir directory;
    struct writer *writer = NULL;
    assert_int_equal(state_dir_open(&directory, path, NULL), 0);
    assert_int_equal(writer_new(&directory, &writer, NULL), 0);
    file_remove_tree(AT_FDCWD, path);

    sem_t may_end;
    sem_init(&may_end, 0, 0);
    struct task task = {{run_task, release_task}, .may_end = &may_end};
    writer_schedule(writer, &task.write);
    assert_int_equal(writer_flush(writer, NS_PER_MSEC), -ETIMEDOUT);
    assert_true(writer_stall_ns(writer) >= NS_PER_MSEC);
    sem_post(&may_end);
    assert_int_equal(writer_flush(writer, INT32_MAX * NS_PER_SEC), 0);
    assert_int_equal(directory.generation, 1);
    AUTO_CLOSE int fd = file_make_dir(directory.sessions_fd, "shop");
    assert_true(fd >= 0);
    writer_detach(writer, &task.write, false);
    assert_true(writer_free(writer));
    assert_int_equal(file_remove_tree(AT_FDCWD, path), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_resource_that_hangs_holds_up_only_its_own_jobs),
        cmocka_unit_test(an_overdue_job_expires_and_so_do_those_behind_it),
        cmocka_unit_test(users_whose_devices_hang_leave_threads_for_others_and_for_root),
        cmocka_unit_test(a_task_that_fails_is_tried_until_it_succeeds_or_is_cancelled),
        cmocka_unit_test(a_flush_gives_up_on_a_hung_disk_and_a_removed_directory_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
