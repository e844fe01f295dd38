/* Small programs are built here in many ways, and binutils says what is in them. */
#include <stdio.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/pool.h"
#include "elf/cfi.h"
#include "self.h"
#include "unit.h"

static const char program[] =
    "#include <stdio.h>\n"
    "#define KEEP __attribute__((noinline, used))\n"
    "__asm__(\".text; .globl sizeless; .type sizeless, %function; sizeless: nop\");\n"
    "static KEEP int hidden(int n) { return n * n + 3; }\n"
    "KEEP int shown(int n) { return hidden(n) + 1; }\n"
    "int __shown(int) __attribute__((alias(\"shown\")));\n"
    "int weak(int) __attribute__((weak, alias(\"shown\")));\n"
    "int main(int count, char **words) { return puts(words[0]) + shown(count); }\n";

static const char bare_program[] = "int first(int n) { return n + 1; }\n"
                                   "int _start(int n) { return first(n) * 2; }\n";

static const char go_program[] = "package main\n"
                                 "//go:noinline\n"
                                 "func spin(n int) int { return n * n }\n"
                                 "func main() { println(spin(3)) }\n";

/* NOLINTBEGIN(cert-env33-c): the commands are this file's own. */
static void run(const char *command) {
    if (system(command) != 0)
        fail_msg("failed: %s", command);
}

static void need(const char *tool) {
    char *command = xasprintf("command -v %s >/dev/null", tool);
    int status = system(command);
    free(command); /* skip() does not return */
    if (status != 0) {
        print_message("%s is not installed\n", tool);
        skip();
    }
}
/* NOLINTEND(cert-env33-c) */

static void read_output(const char *command, struct buffer *out) {
    AUTO_FREE char *redirected = xasprintf("(%s) >output", command);
    run(redirected);
    assert_int_equal(file_read(AT_FDCWD, "output", 64 * MIB, out), 0);
}

static int enter_directory(void **state) {
    char *path = *state = xasprintf("%s/perfd-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    return !mkdtemp(path) || chdir(path) < 0;
}

static int remove_directory(void **state) {
    AUTO_FREE char *path = *state;
    return file_remove_tree(AT_FDCWD, path);
}

static void write_file(const char *name, const char *text) {
    AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
}

static void compile(const char *flags) {
    write_file("program.c", program);
    AUTO_FREE char *command = xasprintf("cc -O0 -o full program.c %s", flags);
    run(command);
}

struct place {
    uint64_t address, offset;
};

/* From objdump's heading for a function: "ADDRESS <NAME> (File Offset: OFFSET):". */
static struct place find_with(const char *objdump, const char *name) {
    AUTO_FREE char *command =
        xasprintf("%s -dF full | grep -F ' <%s> (' | grep ':$'", objdump, name);
    AUTO(buffer_free) struct buffer line = {};
    read_output(command, &line);
    return (struct place){strtoull(buffer_text(&line), NULL, 16),
                          strtoull(strchr(buffer_text(&line), ':') + 1, NULL, 16)};
}

static struct place find(const char *name) {
    return find_with("objdump", name);
}

/* In both forms of the image. A NULL `name` expects a function that has none. */
static void check_place(const char *path, const char *debug_path, struct place place,
                        const char *name) {
    for (enum image_form form = FORM_ELF; form <= FORM_TABLE; form++) {
        AUTO(image_unrefp) struct image *image = open_image(path, debug_path, form);
        struct image_function function;
        assert_true(image_find_function(image, place.offset + 2, &function));
        assert_string_equal(function.name ?: "(none)", name ?: "(none)");
        assert_int_equal(function.start, place.address);
        assert_int_equal(image_address(image, place.offset), place.address);
    }
}

static void check_linked_with(const char *flags) {
    compile(flags);
    check_place("full", NULL, find("hidden"), "hidden");
    check_place("full", NULL, find("main"), "main");
    if (!strstr(flags, "static"))
        check_place("full", NULL, find("puts@plt"), "puts@plt");
}

static void every_layout_of_bfd_gives_the_same_names(void **state) {
    const char *flags[] = {"", "-no-pie", "-static-pie", "-static", "-Wl,--build-id=none,-z,now"};
    for (size_t i = 0; i < ARRAY_LEN(flags); i++)
        check_linked_with(flags[i]);
    bool is_x86 = unwind_arch_native() == UNWIND_ARCH_X86_64;
    check_linked_with(is_x86 ? "-fcf-protection -Wl,-z,ibtplt" : "-Wl,-z,pac-plt");
    check_place("full", NULL, find("__cxa_finalize@plt"), "__cxa_finalize@plt");
}

static void gold_gives_the_same_names(void **state) {
    need("ld.gold");
    check_linked_with("-fuse-ld=gold");
}

static void lld_gives_the_same_names_and_its_stubs_get_cfi(void **state) {
    need("ld.lld");
    check_linked_with("-fuse-ld=lld");
    AUTO(image_unrefp) struct image *image = open_image("full", NULL, FORM_TABLE);
    assert_non_null(image_find_cfi(image, find("puts@plt").offset));
}

static void a_stub_for_an_indirect_function_is_named_after_it(void **state) {
    write_file("indirect.c", "static int real(void) { return 0; }\n"
                             "static void *pick(void) { return real; }\n"
                             "int chosen(void) __attribute__((ifunc(\"pick\")));\n"
                             "int main(void) { return chosen(); }\n");
    run("cc -o full indirect.c");
    AUTO(buffer_free) struct buffer name = {};
    read_output("objdump -d full | grep -o -m1 '[*]ABS[*].*@plt' | tr -d '\\n'", &name);
    check_place("full", NULL, find(buffer_text(&name)), "chosen@plt");
}

static void the_plainest_global_alias_is_chosen(void **state) {
    AUTO(buffer_free) struct buffer name = {};
    compile("");
    read_output("objdump -d full | grep -Eo '<(_*shown|weak)>:' | tr -d '<>:\\n'", &name);
    check_place("full", NULL, find(buffer_text(&name)), "shown");
}

static void a_sizeless_symbol_does_not_cover_its_neighbour(void **state) {
    compile("-rdynamic && strip -o stripped full");
    check_place("stripped", NULL, find("hidden"), NULL);

    compile("-rdynamic -fno-asynchronous-unwind-tables -fno-unwind-tables");
    run("strip -o stripped full");
    AUTO(image_unrefp) struct image *image = open_image("stripped", NULL, FORM_ELF);
    struct image_function function;
    assert_false(image_find_function(image, find("hidden").offset + 2, &function));
    assert_true(image_find_function(image, find("sizeless").offset, &function));
    assert_string_equal(function.name, "sizeless");
}

static void a_debug_file_names_only_its_own_build(void **state) {
    compile("-g -Wl,--build-id=0x11111111 && objcopy --only-keep-debug full other.debug");
    compile("-g -Wl,--build-id=0x22222222 && objcopy --only-keep-debug full own.debug");
    run("strip -o stripped full");
    check_place("stripped", "own.debug", find("hidden"), "hidden");
    check_place("stripped", "other.debug", find("hidden"), NULL);
    AUTO(image_unrefp) struct image *image = open_image("stripped", NULL, FORM_TABLE);
    assert_memory_equal(image_build_id(image), (&(struct build_id){{0x22, 0x22, 0x22, 0x22}, 4}),
                        sizeof(struct build_id));
}

static void mini_debug_info_names_local_functions(void **state) {
    need("xz");
    compile("&& objcopy --only-keep-debug full mini && xz -f mini");
    run("objcopy -S --add-section .gnu_debugdata=mini.xz full stripped");
    check_place("stripped", NULL, find("hidden"), "hidden");
}

static void a_file_without_section_headers_keeps_its_cfi(void **state) {
    /* Zeroes e_shoff, then e_shnum and e_shstrndx. */
    compile("&& cp full bare && dd if=/dev/zero of=bare bs=1 seek=40 count=8 conv=notrunc "
            "status=none && dd if=/dev/zero of=bare bs=1 seek=60 count=4 conv=notrunc status=none");
    check_place("bare", NULL, find("hidden"), NULL);
    AUTO(image_unrefp) struct image *image = open_image("bare", NULL, FORM_ELF);
    assert_int_equal(image_find_cfi(image, find("hidden").offset)->code, CFI_CFA);
}

static void a_stripped_go_program_has_names_and_a_root(void **state) {
    need("go");
    write_file("main.go", go_program);
    run("GOCACHE=$PWD/cache GOPATH=$PWD/go go build -o full main.go && strip -o stripped full");
    check_place("stripped", NULL, find("main.spin"), "main.spin");
    AUTO(image_unrefp) struct image *image = open_image("stripped", NULL, FORM_TABLE);
    assert_int_equal(image_find_cfi(image, find("runtime.goexit.abi0").offset)->code, CFI_ROOT);
    assert_int_equal(image_find_cfi(image, find("main.spin").offset)->code, CFI_CFA);
}

static void other_architectures_have_names(void **state) {
    need("clang");
    need("ld.lld");
    write_file("bare.c", bare_program);
    const char *targets[] = {"i386", "thumbv7a", "aarch64", "powerpc"};
    for (size_t i = 0; i < ARRAY_LEN(targets); i++) {
        AUTO_FREE char *command = xasprintf(
            "clang -w --target=%s-linux-gnu -c bare.c && ld.lld -Ttext=0x70000 -o full bare.o && "
            "readelf -SW full | sed -n 's/.* [.]text *PROGBITS *[0-9a-f]* //p'",
            targets[i]);
        AUTO(buffer_free) struct buffer offset = {};
        read_output(command, &offset);
        struct place first = {0x70000, strtoull(buffer_text(&offset), NULL, 16)};
        check_place("full", NULL, first, "first");
    }
}

/* The offset of the first byte with that name, which must have a rule too. */
static uint64_t find_stub(const char *path, const char *name) {
    AUTO(image_unrefp) struct image *image = open_image(path, NULL, FORM_TABLE);
    struct image_function function;
    uint64_t offset = 0;
    while (!image_find_function(image, offset, &function) || !streq(function.name ?: "", name))
        if (++offset == 8 * KIB)
            fail_msg("%s has no %s", path, name);
    assert_non_null(image_find_cfi(image, offset));
    return offset;
}

static void other_architectures_have_stubs_with_and_without_section_headers(void **state) {
    need("clang");
    need("ld.lld");
    write_file("calls.c", "int one(void), two(void); int calls(void) { return one() + two(); }\n");
    const struct {
        const char *target, *options;
        uint64_t head_bytes, stub_bytes; /* as lld lays them out */
        int section_offset_at, section_count_at;
    } forms[] = {
        {"i386", "", 16, 16, 32, 48},
        {"i386", "-z retpolineplt", 48, 32, 32, 48},
        {"aarch64", "", 32, 16, 40, 60},
        {"aarch64", "-z force-bti -z pac-plt", 32, 24, 40, 60},
    };
    for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
        AUTO_FREE char *command = xasprintf(
            "clang -fPIC --target=%s-linux-gnu -c calls.c && "
            "ld.lld -shared %s -o full calls.o 2>/dev/null && cp full bare && for at in %d %d; do "
            "dd if=/dev/zero of=bare bs=1 seek=$at count=4 conv=notrunc status=none; done && "
            "readelf -SW full | sed -n 's/.* [.]plt *PROGBITS *[0-9a-f]* //p'",
            forms[i].target, forms[i].options, forms[i].section_offset_at,
            forms[i].section_count_at);
        AUTO(buffer_free) struct buffer table = {};
        read_output(command, &table);
        uint64_t first = strtoull(buffer_text(&table), NULL, 16) + forms[i].head_bytes;
        for (int bare = 0; bare < 2; bare++) {
            assert_int_equal(find_stub(bare ? "bare" : "full", "one@plt"), first);
            assert_int_equal(find_stub(bare ? "bare" : "full", "two@plt"),
                             first + forms[i].stub_bytes);
        }
    }
}

struct pair {
    struct image *elf, *table;
    struct unwind_region region;
};

static bool same_rule(const struct cfi_op *a, const struct cfi_op *b) {
    if (!a || !b)
        return a == b;
    for (; memcmp(a, b, sizeof(*a)) == 0; a++, b++)
        if (a->code == CFI_END)
            return true;
    return false;
}

static int compare_page(void *context, unsigned worker, size_t page, struct error *err) {
    struct pair *pair = context;
    uint64_t start = pair->region.offset + page * 4096;
    for (uint64_t offset = start; offset < start + 4096; offset += 7) {
        struct image_function a = {}, b = {};
        if (image_find_function(pair->elf, offset, &a) !=
                image_find_function(pair->table, offset, &b) ||
            a.start != b.start || !streq(a.name ?: "", b.name ?: "") ||
            !same_rule(image_find_cfi(pair->elf, offset), image_find_cfi(pair->table, offset)))
            return error_set(err, ERROR_FAILED, "they differ at %#" PRIx64, offset);
    }
    return 0;
}

static void a_table_and_its_file_agree_from_any_thread(void **state) {
    AUTO(self_free) struct self self;
    self_open(&self, FORM_ELF);
    vec_foreach(module, &self.modules) {
        if (!*module->path)
            continue;
        AUTO(image_unrefp) struct image *table = open_image(module->path, NULL, FORM_TABLE);
        struct pair pair = {module->region.image, table, module->region};
        struct error error;
        if (pool_run(4, (pair.region.end - pair.region.start) / 4096, compare_page, &pair, &error))
            fail_msg("%s: %s", module->path, error.message);
    }
}

static void the_loader_s_entry_is_a_root(void **state) {
    compile("&& cp $(readelf -l full | sed -n 's/.*interpreter: \\(.*\\)]/\\1/p') loader");
    AUTO(buffer_free) struct buffer entry = {};
    read_output("readelf -h loader | sed -n 's/.*Entry point address://p'", &entry);
    AUTO(image_unrefp) struct image *image = open_image("loader", NULL, FORM_TABLE);
    /* Its offsets are its addresses. These bytes call the loader proper, then the constructors. */
    uint64_t offset = strtoull(buffer_text(&entry), NULL, 16);
    for (uint64_t within = 0; within < 48; within++)
        assert_int_equal(image_find_cfi(image, offset + within)->code, CFI_ROOT);
}

static void ask_everything(struct image *image) {
    for (uint64_t offset = 0; offset < 8 * KIB; offset += 5) {
        struct image_function function = {};
        if (image_find_function(image, offset, &function) && function.name)
            assert_in_range(strlen(function.name), 0, MIB);
        assert_true(function.start <= image_address(image, offset));
        const struct cfi_op *cfi = image_find_cfi(image, offset);
        for (size_t i = 0; cfi && cfi[i].code != CFI_END; i++)
            assert_in_range(i, 0, CFI_MAX_OPS - 2);
    }
}

static void a_damaged_table_is_refused_or_harmless(void **state) {
    compile("");
    AUTO_CLOSE int fd = open("full", O_RDONLY | O_CLOEXEC);
    AUTO(buffer_free) struct buffer table = {};
    assert_int_equal(image_build_table(fd, -1, &table, NULL), 0);
    for (size_t i = 0; i < table.len; i++) {
        AUTO_FREE uint8_t *copy = xmemdup(table.data, table.len);
        AUTO(image_unrefp) struct image *image = NULL;
        assert_true(image_borrow_table(copy, i, &image, NULL) < 0);
        copy[i] ^= (uint8_t)(1 << i % 7 | i % 2 << 7);
        assert_true(image_borrow_table(copy, table.len, &image, NULL) < 0);
        /* Whoever can write a table can also give it the right checksum. */
        uint64_t checksum = XXH3_64bits(copy + 16, table.len - 16);
        memcpy(copy + 8, &checksum, sizeof(checksum));
        if (image_borrow_table(copy, table.len, &image, NULL) == 0)
            ask_everything(image);
    }
}

static void damage_repeatedly(const char *path, int rounds) {
    AUTO(buffer_free) struct buffer file = {};
    assert_int_equal(file_read(AT_FDCWD, path, MIB, &file), 0);
    uint64_t seed = 1;
    for (int round = 0; round < rounds; round++) {
        AUTO_FREE uint8_t *copy = xmemdup(file.data, file.len);
        for (int i = 0; i < 20; i++)
            copy[test_random(&seed) % file.len] = (uint8_t)test_random(&seed);
        AUTO_CLOSE int fd = memory_file(copy, round % 8 ? file.len : test_random(&seed) % file.len);
        AUTO(buffer_free) struct buffer table = {};
        AUTO(image_unrefp) struct image *image = NULL;
        if (image_build_table(fd, -1, &table, NULL) < 0)
            continue;
        assert_int_equal(image_borrow_table(table.data, table.len, &image, NULL), 0);
        ask_everything(image);
    }
}

static void a_damaged_file_is_refused_or_gives_a_sound_table(void **state) {
    compile("-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=4096");
    damage_repeatedly("full", 3000);
    run("for at in 40 60; do dd if=/dev/zero of=full bs=1 seek=$at count=4 conv=notrunc "
        "status=none; done");
    damage_repeatedly("full", 500);
}

static void a_damaged_archive_is_refused_or_gives_a_sound_table(void **state) {
    need("python3");
    compile("-s -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=4096");
    run("python3 -c \"import zipfile; z = zipfile.ZipFile('zip', 'w'); "
        "z.writestr('x' * (4096 - 30), open('full', 'rb').read()); z.close()\"");
    find_stub("zip", "puts@plt");
    damage_repeatedly("zip", 500);
}

static void a_file_that_changes_after_opening_gives_no_names(void **state) {
    compile("&& cp full changing");
    AUTO(image_unrefp) struct image *image = open_image("changing", NULL, FORM_ELF);
    assert_int_equal(truncate("changing", 100), 0);
    struct image_function function;
    assert_false(image_find_function(image, find("main").offset, &function));
    assert_null(image_find_cfi(image, find("main").offset));
}

static void other_files_are_refused_with_the_reason(void **state) {
    AUTO_CLOSE int fd = memory_file(program, strlen(program));
    struct image *image;
    struct error error;
    assert_int_equal(image_open_elf(fd, -1, &image, &error), -ENOEXEC);
    assert_string_equal(error.message, "it is not an ELF file");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_of_bfd_gives_the_same_names),
        cmocka_unit_test(gold_gives_the_same_names),
        cmocka_unit_test(lld_gives_the_same_names_and_its_stubs_get_cfi),
        cmocka_unit_test(a_stub_for_an_indirect_function_is_named_after_it),
        cmocka_unit_test(the_plainest_global_alias_is_chosen),
        cmocka_unit_test(a_sizeless_symbol_does_not_cover_its_neighbour),
        cmocka_unit_test(a_debug_file_names_only_its_own_build),
        cmocka_unit_test(mini_debug_info_names_local_functions),
        cmocka_unit_test(a_file_without_section_headers_keeps_its_cfi),
        cmocka_unit_test(a_stripped_go_program_has_names_and_a_root),
        cmocka_unit_test(other_architectures_have_names),
        cmocka_unit_test(other_architectures_have_stubs_with_and_without_section_headers),
        cmocka_unit_test(a_table_and_its_file_agree_from_any_thread),
        cmocka_unit_test(the_loader_s_entry_is_a_root),
        cmocka_unit_test(a_damaged_table_is_refused_or_harmless),
        cmocka_unit_test(a_damaged_file_is_refused_or_gives_a_sound_table),
        cmocka_unit_test(a_damaged_archive_is_refused_or_gives_a_sound_table),
        cmocka_unit_test(a_file_that_changes_after_opening_gives_no_names),
        cmocka_unit_test(other_files_are_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
