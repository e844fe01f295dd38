/* Finding a file's package, in a made-up database. */
#include "base/file.h"
#include "lib/dpkg.h"
#include "unit.h"

static void put(int dir_fd, const char *name, const char *text) {
    assert_int_equal(file_replace(dir_fd, name, text, strlen(text)), 0);
}

static void a_file_has_a_package_only_if_the_database_is_clear(void **state) {
    char directory[] = "/dev/shm/perfd-dpkg-XXXXXX";
    assert_non_null(mkdtemp(directory));
    AUTO_CLOSE int root = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int info = file_make_dir(root, "info");
    put(root, "status",
        "Package: web-common\nVersion: 9\nDescription: x\n Package: web\n\n"
        "Package: web\nArchitecture: amd64\nVersion: 1.2-3\n\n"
        "Package: zip1\nArchitecture: i386\nSource: zip\nVersion: 1\n\n"
        "Package: zip1\nArchitecture: amd64\nSource: zip (2)\nVersion: 1:2+b1\n");
    put(root, "diversions", "/usr/bin/moved\n/usr/bin/moved.real\nother\n");
    put(info, "web-common.list", "/usr/sbin/web-tool\n/opt/usr/sbin/web\n/opt/sbin/part\n");
    put(info, "web.list", "/usr\n/usr/bin/moved\n/usr/sbin/web\n");
    put(info, "zip1:amd64.list", "/lib/libzip.so.1\n");

    struct dpkg_file files[] = {{"/usr/sbin/web"},
                                {"/usr/lib/libzip.so.1"},
                                {"/usr/bin/moved"},
                                {"/usr/sbin/part"},
                                {"/usr/lib/libzip.so"}};
    AUTO(strings_free) struct strings strings = {};
    dpkg_find(directory, files, ARRAY_LEN(files), &strings);
    assert_int_equal(file_remove_tree(AT_FDCWD, directory), 0);
    assert_string_equal(files[0].package, "web");
    assert_string_equal(files[0].version, "1.2-3");
    assert_string_equal(files[0].source, "web");
    assert_string_equal(files[1].package, "zip1:amd64");
    assert_string_equal(files[1].version, "1:2+b1");
    assert_string_equal(files[1].source, "zip");
    for (size_t i = 2; i < ARRAY_LEN(files); i++)
        assert_null(files[i].package);

    struct dpkg_file without_database = {"/usr/sbin/web"};
    dpkg_find(directory, &without_database, 1, &strings);
    assert_null(without_database.package);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_has_a_package_only_if_the_database_is_clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
