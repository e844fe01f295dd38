/* For tests of the image cache: a scratch directory, tiny ELF files, and children that map them. */
#pragma once

#include <semaphore.h>

#include "base/file.h"
#include "images/image_cache.h"
#include "unit.h"

/* Files of these sizes make the inspector of a test program misbehave. */
#define SIZE_THAT_CRASHES 100001
#define SIZE_THAT_LIES 100002

#define TABLES "state/images"

/* A test runs in a scratch directory of its own, with the tables in TABLES. */
struct fixture {
    char *dir;
    struct state_dir state;
    struct writer *writer;
    struct io_pool *pool;
    struct shared_files *files;
    struct image_cache *cache;
    sem_t notification;
    VEC(pid_t) children;
    VEC(struct image_request *) requests;
    VEC(char *) paths;
};

int fixture_setup(void **state);
int fixture_teardown(void **state);
#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

/* For main(). The inspector waits while a test holds a lock on its file: see hold_inspector(). */
int fixture_inspector_main(int argc, char **argv);

/* Ends the cache with its writer and its pool, as the exit of the daemon does. */
void stop_cache(struct fixture *fixture);

/* Replaces the image cache with a new one on the same directory. */
void restart_cache(struct fixture *fixture, struct image_cache_limits limits);

/* Writes, in place, an ELF file whose only function is `function`. */
void write_elf_fd(int fd, const char *function);
void write_elf(const char *path, const char *function);

/* Returns once a file that is changed now would be stamped clearly later than the call. */
void let_file_clock_pass(void);

/* Inspectors of `path` wait until the returned descriptor is given to release_inspector(). */
int hold_inspector(const char *path);
void release_inspector(int fd);

/* A child that runs `before`, maps `path`, runs `after` and waits. Either may be NULL. What is
 * returned comes from the child's maps file. */
struct mapped_file map_in_child_with(struct fixture *fixture, const char *path,
                                     void (*before)(void), void (*after)(char *start));
struct mapped_file map_in_child(struct fixture *fixture, const char *path);
void end_child(struct fixture *fixture, pid_t pid);

/* The mapping of the calling process that holds `address`. */
struct mapped_file own_mapping_at(struct fixture *fixture, const void *address);

/* The fixture keeps these requests until drop_requests(). */
struct image_request *request(struct fixture *fixture, struct mapped_file file);
struct image_request *request_kernel(struct fixture *fixture);
void drop_requests(struct fixture *fixture);

/* These wait for the request to be settled. */
enum image_request_state settle(struct fixture *fixture, const struct image_request *image_request);
struct image *assert_ready(struct fixture *fixture, const struct image_request *image_request);
void assert_names(struct fixture *fixture, const struct image_request *image_request,
                  const char *function);
void assert_fails(struct fixture *fixture, const struct image_request *image_request,
                  const char *cause);

/* Counts hidden files too. */
size_t count_files(const char *dir);

/* Moves the caller into a mount namespace of its own, from which no mount propagates. */
bool enter_private_mounts(void);

/* Skips the test unless `possible` returns true in a child. */
void skip_unless(bool (*possible)(void), const char *needed);
