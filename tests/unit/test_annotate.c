/* Listings of machine code, the files that keep it, source text, and Annotate on a made-up store.
 */
#include <elf.h>
#include <sys/stat.h>

#include "asking.h"
#include "base/file.h"
#include "base/md5.h"
#include "base/text.h"
#include "lib/source_text.h"
#include "machine/disassembly.h"
#include "show/annotation.h"
#include "store/code_file.h"

#define ADDRESS 0x1000

static struct code_piece *add_piece(struct code_pieces *pieces, uint64_t offset, const char *hex) {
    struct buffer bytes = {};
    for (char *end; *hex; hex = end)
        buffer_put_u8(&bytes, (uint8_t)strtoul(hex, &end, 16));
    return vec_push(&pieces->all, {offset, ADDRESS, (uint32_t)bytes.len, EM_X86_64, bytes.data});
}

/* `sampled` is a position, or 0 for none. */
static void assert_listing(uint16_t machine, const char *hex, uint32_t sampled,
                           const char *expected) {
    AUTO(code_pieces_free) struct code_pieces pieces = {};
    struct code_piece *piece = add_piece(&pieces, 0, hex);
    piece->machine = machine;
    vec_push(&piece->sampled, sampled);
    AUTO(disassembler_freep) struct disassembler *disassembler = disassembler_new();
    assert_true(disassembler_has_capstone(disassembler));
    AUTO(disassembly_free) struct disassembly listing = {};
    disassembly_make(disassembler, &pieces, &listing.made);
    assert_true(disassembly_parse(&listing, &pieces));
    AUTO(buffer_free) struct buffer text = {};
    vec_foreach(instruction, &listing.all)
        buffer_printf(&text, "%s%s", text.len ? "; " : "", instruction->text);
    assert_string_equal(buffer_text(&text), expected);
}

/* The bytes in these tests are the GNU assembler's for the same texts. */
static void what_capstone_lacks_or_mistakes_on_x86_is_listed_rightly(void **state) {
    assert_listing(EM_X86_64, "f3 0f 1e fa 48 0f af c0 c5 fb 93 c0 74 f2", 0,
                   "endbr64; imul rax, rax; kmovd eax, k0; je 0x1000");
    assert_listing(EM_X86_64, "62 f2 7d 20 26 47 01 c3", 0,
                   "vptestmb k0, ymm16, ymmword ptr [rdi + 0x20]; ret");
    assert_listing(EM_X86_64, "f3 48 0f 1e c8 66 0f ae f1 f3 0f c7 f8", 0,
                   "rdsspq rax; tpause ecx; rdpid rax");
    assert_listing(EM_386, "55 89 e5 40", 0, "push ebp; mov ebp, esp; inc eax");
}

static void aarch64_is_listed_with_its_atomics_and_hints(void **state) {
    assert_listing(EM_AARCH64, "3f 23 03 d5 20 00 e0 b8 41 fc e0 c8 20 80 a0 38 fc ff ff 17", 0,
                   "paciasp; ldaddal w0, w0, [x1]; casal x0, x1, [x2]; swpab w0, w0, [x1]; "
                   "b #0x1000");
    assert_listing(EM_AARCH64, "ff ff ff ff c0 03 5f d6 01", 0,
                   ".inst 0xffffffff; ret; .byte 0x01");
}

static void data_between_instructions_puts_none_out_of_step(void **state) {
    /* Taken as code, the three bytes would be a push and the start of a move. */
    assert_listing(EM_X86_64, "eb 03 50 48 b8 31 c0 31 c9 31 d2 31 db c3", 0,
                   "jmp 0x1005; .byte 0x50, 0x48, 0xb8; xor eax, eax; xor ecx, ecx; xor edx, edx; "
                   "xor ebx, ebx; ret");
    assert_listing(EM_X86_64, "ff e0 b8 31 c0 31 c9 c3", 3,
                   "jmp rax; .byte 0xb8; xor eax, eax; xor ecx, ecx; ret");
    assert_listing(EM_X86_64, "74 01 f0 0f b1 17", 3,
                   "je 0x1003; lock cmpxchg dword ptr [rdi], edx");
    assert_listing(EM_X86_64, "e8 00 10 00 00 c3", 4, "call 0x2005; ret");
}

static size_t count_read(const struct buffer *file, struct code_file_search *search) {
    static const uint64_t offsets[] = {101, 300, 502};
    AUTO(code_pieces_free) struct code_pieces pieces = {};
    search->offsets = offsets;
    search->count = ARRAY_LEN(offsets);
    code_file_read(cursor_over(file->data, file->len), search, &pieces);
    vec_foreach(piece, &pieces.all)
        assert_memory_equal(piece->bytes, piece->offset == 100 ? "\x31\xc0\xc3" : "\x90\x90\xc3",
                            3);
    return pieces.all.len;
}

static void a_file_of_code_gives_only_whole_records_to_those_who_may_read(void **state) {
    AUTO(code_pieces_free) struct code_pieces first = {}, second = {};
    add_piece(&first, 100, "31 c0 c3");
    add_piece(&first, 200, "c3");
    add_piece(&second, 500, "90 90 c3");
    AUTO(buffer_free) struct buffer file = {};
    code_file_put(&first, (struct code_readers){0, true}, &file);
    size_t first_bytes = file.len;
    code_file_put(&second, (struct code_readers){7, false}, &file);
    assert_int_equal(count_read(&file, &(struct code_file_search){}), 2);
    struct code_file_search owner = {.is_restricted = true, .uid = 7}, other = owner, anyone = {};
    other.uid = 8;
    assert_int_equal(count_read(&file, &owner), 2);
    assert_int_equal(count_read(&file, &other), 1);
    assert_true(other.was_denied && !owner.was_denied);

    file.data[first_bytes - 1] ^= 1;
    assert_int_equal(count_read(&file, &anyone), 1);
    assert_true(anyone.is_damaged);
    while (--file.len >= first_bytes) {
        AUTO(table_free) code_offsets known = {};
        assert_int_equal(code_file_list(cursor_over(file.data, file.len), &known), first_bytes);
        assert_int_equal(known.len, 2);
    }
}

static void md5_agrees_with_md5sum(void **state) {
    static const struct {
        size_t size_bytes;
        const char *digits;
    } known[] = {
        {0, "d41d8cd98f00b204e9800998ecf8427e"},   {55, "ef1772b6dff9a122358552954ad0df65"},
        {56, "3b0c8ac703f828b04c6c197006d17218"},  {64, "014842d480b571495a4a0363793f7367"},
        {200, "887f30b43b2867f4a9accceee7d16e6c"},
    };
    char letters[200];
    memset(letters, 'a', sizeof(letters));
    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        struct md5 digest = md5_of(letters, known[i].size_bytes);
        AUTO(buffer_free) struct buffer digits = {};
        text_append_hex(&digits, digest.bytes, sizeof(digest.bytes));
        assert_string_equal(buffer_text(&digits), known[i].digits);
    }
}

/* A reply with line 2 of `name`, after the client has looked for that under `directory`. */
static json_object *with_source(const char *directory, const char *name, const char *of_file,
                                int64_t built_usec) {
    AUTO_FREE char *text =
        xasprintf("{'function':{'sym':'f','self':1,'built_usec':%" PRId64 "},"
                  "'files':[{'file':'%s'%s}],'lines':[{'file':'%s','line':2,'self':1}]}",
                  built_usec, name, of_file, name);
    AUTO_FREE char *options =
        xasprintf("{'source-map':['/build=%s'],'source-dir':['%s']}", directory, directory);
    AUTO_JSON json_object *settings = json_tokener_parse(options);
    json_object *reply = json_tokener_parse(text);
    source_text_add(reply, settings);
    return reply;
}

static void assert_state(json_object *given_reply, const char *state, const char *words) {
    AUTO_JSON json_object *reply = given_reply;
    json_object *file = json_at(json_get(reply, "files"), 0);
    assert_string_equal(shown(file, "state"), state);
    assert_non_null(strstr(shown(file, "message"), words));
}

static void a_source_file_is_found_judged_and_kept_harmless(void **state) {
    char directory[] = SCRATCH_DIR "/perfd-source-XXXXXX";
    AUTO_CLOSE int fd = open(mkdtemp(directory), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const char text[] = "one\r\n\ttwo \x1b[2J\nthree";
    assert_int_equal(file_replace(fd, "a.c", text, strlen(text)), 0);
    assert_int_equal(file_replace(fd, "short.c", "one\n", 4), 0);
    assert_int_equal(file_replace(fd, "binary.c", "a\0\nb\n", 5), 0);
    assert_int_equal(mkfifoat(fd, "pipe.c", 0600), 0);

    assert_state(
        with_source(directory, "/build/a.c", ",'md5':'ef77749b6d3a758006dfaac8b8f9a07d'", 1),
        "same", "");
    assert_state(with_source(directory, "/build/a.c", ",'md5':'00'", 0), "differs", "MD5");
    assert_state(with_source(directory, "/elsewhere/src/a.c", "", 1), "newer", "after the build");
    assert_state(with_source(directory, "/build/short.c", "", 0), "differs", "had a line 2");
    assert_state(with_source(directory, "/build/pipe.c", "", 0), "missing", "no regular file");
    assert_state(with_source(directory, "/build/binary.c", "", 0), "missing", "no text");
    assert_state(with_source(directory, "/build/absent.c", "", 0), "missing", "--source-dir");

    AUTO_FREE char *own = xasprintf("%s/a.c", directory);
    if (geteuid() == 0) /* file_replace() has made it private */
        assert_state(with_source("/absent", own, "", 0), "missing", "is private");

    json_object *reply = with_source(directory, "/build/a.c", "", INT64_MAX);
    assert_int_equal(json_length(json_get(reply, "lines")), 3);
    assert_string_equal(shown(json_at(json_get(reply, "lines"), 0), "text"), "one");
    AUTO(screen_free) struct screen screen = {.fd = -1};
    annotation_print(&screen, reply, (struct annotation_layout){.has_source = true});
    assert_non_null(strstr(buffer_text(&screen.pending), "100.0%      2      two \\x1b[2J\n"));
    assert_state(reply, "unchecked", "");
    file_remove_tree(AT_FDCWD, directory);
}

static int64_t sum_of(json_object *rows, const char *key) {
    int64_t sum = 0;
    for (size_t i = 0; i < json_length(rows); i++)
        sum += json_get_int(json_at(rows, i), key, 0);
    return sum;
}

static void shares_are_those_of_a_report_and_what_is_missing_is_said(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    synthetic_init(&store, SCRATCH_DIR,
                   &(struct synthetic_plan){1, 2, 8, 30, 200, 6, 99, 10 * USEC_PER_SEC});
    synthetic_slice(&store, SYNTHETIC_START_USEC, "", SLICE_CLOSE);
    AUTO_JSON json_object *report =
        ask(&store, "Report", "{'sort':['sym'],'children':true,'comms':['t1']}");
    json_object *rows = of_event(report, "rows");
    assert_true(json_length(rows) > 10);
    for (size_t i = 0; i < json_length(rows); i++) {
        json_object *row = json_at(rows, i);
        if (shown(row, "sym")[0] != 'f')
            continue;
        AUTO_JSON json_object *reply =
            ask(&store, "Annotate", "{'function':'%s','children':true,'comms':['t1']}",
                shown(row, "sym"));
        json_object *function = json_get(reply, "function"), *all = json_get(reply, "instructions");
        assert_string_equal(shown(function, "self"), shown(row, "self"));
        assert_string_equal(shown(function, "children"), shown(row, "children"));
        assert_int_equal(sum_of(all, "self"), json_get_int(row, "self", -1));
        assert_true(sum_of(all, "children") >= json_get_int(row, "children", -1));
        assert_non_null(strstr(shown(json_get(reply, "quality"), "warnings"), "Instructions "));
    }

    AUTO_JSON json_object *several = ask(&store, "Annotate", "{'function':'f1?'}");
    AUTO_JSON json_object *unknown = ask(&store, "Annotate", "{'function':'nothing_like_it'}");
    assert_null(json_get(several, "function"));
    assert_non_null(strstr(shown(several, "message"), "functions; give one's whole name"));
    assert_non_null(strstr(shown(unknown, "message"), "These are the busiest."));
    assert_int_equal(json_length(json_get(unknown, "candidates")), 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_capstone_lacks_or_mistakes_on_x86_is_listed_rightly),
        cmocka_unit_test(aarch64_is_listed_with_its_atomics_and_hints),
        cmocka_unit_test(data_between_instructions_puts_none_out_of_step),
        cmocka_unit_test(a_file_of_code_gives_only_whole_records_to_those_who_may_read),
        cmocka_unit_test(md5_agrees_with_md5sum),
        cmocka_unit_test(a_source_file_is_found_judged_and_kept_harmless),
        cmocka_unit_test(shares_are_those_of_a_report_and_what_is_missing_is_said),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
