/* libdw's own search for an address's scopes walks a unit anew each time, and its search for the
 * unit needs .debug_aranges, which clang leaves out. So the search is turned around: each unit that
 * holds any of the addresses is walked once, and each function in it claims those in its ranges. */
#include "debuginfo/lines.h"

#include <dwarf.h>

#include "debuginfo/source_checksums.h"
#include "debuginfo/split_dwarf.h"
#include "elf/folded.h"

#define NO_SCOPE 0
#define MAX_REFERENCES 16
#define MAX_TWIN_CALLS 256
#define DAMAGED "the debug information is damaged; install it again"

/* A function, or an inlined call within `caller`. */
struct scope {
    Dwarf_Die die;
    uint32_t caller, depth;
    uint32_t function; /* the outermost scope */
    size_t first_call, end_call;
};

struct call {
    Dwarf_Die die;
    uint32_t function;
};

/* A call at one of the addresses. gold describes one there for each function that it folded. */
struct asked_call {
    struct call_key {
        uint64_t address, function;
    } key;
    size_t call;
};

struct walk {
    struct lines *lines;
    Elf *elf;
    Dwarf *supplement;
    struct split_files split_files;
    struct split_unit split; /* its `dwarf` is NULL unless the unit's entries are in there */
    Dwarf_Die unit;
    const char *directory;
    VEC(struct scope) scopes;
    VEC(struct call) calls;
    uint32_t *innermost; /* for each address */
    VEC(size_t) in_unit; /* the addresses that no earlier unit has described */
    TABLE(struct asked_call) locations;
    /* The unit's functions that share one symbol, because they were folded. */
    uint32_t twins_symbol;
    VEC(uint32_t) twins;
    code_ranges ranges;
    struct buffer text;
    struct cursor line_tables;
};

static size_t first_from(const struct lines *lines, uint64_t address) {
    size_t low = 0, high = lines->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (lines->addresses[middle] < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void read_ranges(Dwarf_Die *die, code_ranges *out) {
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        vec_push(out, {start, end});
}

/* With NO_SCOPE, `die` is the unit. A linker moves the code that it discards to address 0 or 1. */
static void claim(struct walk *walk, Dwarf_Die *die, uint32_t scope) {
    const struct lines *lines = walk->lines;
    walk->ranges.len = 0;
    if (walk->split.dwarf)
        split_ranges(&walk->split, die, &walk->ranges);
    else
        read_ranges(die, &walk->ranges);
    vec_foreach(range, &walk->ranges) {
        for (size_t i = first_from(lines, range->start);
             range->start > 1 && i < lines->count && lines->addresses[i] < range->end; i++) {
            /* With gold, a unit lists folded code once for each function. */
            if (scope == NO_SCOPE && lines->places[i].frame_count == 0) {
                lines->places[i].frame_count = 1;
                vec_push(&walk->in_unit, i);
            }
            walk->innermost[i] = scope;
        }
    }
}

/* A caller's frame is one byte before its return address. */
static void note_call(struct walk *walk, Dwarf_Die *die, uint32_t function) {
    Dwarf_Attribute storage, *attribute = dwarf_attr(die, DW_AT_call_return_pc, &storage)
                                              ?: dwarf_attr(die, DW_AT_low_pc, &storage);
    Dwarf_Addr address = 0;
    if (walk->split.dwarf)
        address = split_address(&walk->split, attribute);
    else
        dwarf_formaddr(attribute, &address);
    struct call_key key = {address - 1, function};
    size_t index = first_from(walk->lines, key.address);
    if (index < walk->lines->count && walk->lines->addresses[index] == key.address)
        table_put(&walk->locations, &key, NULL)->call = walk->calls.len;
    vec_push(&walk->calls, {*die, function});
}

/* Any entry may have functions below it: a lambda's is within a type within a function. */
// NOLINTNEXTLINE(misc-no-recursion)
static void visit_children(struct walk *walk, Dwarf_Die *parent, uint32_t caller, unsigned depth) {
    Dwarf_Die die;
    int r = dwarf_child(parent, &die);
    if (r == 0 && depth >= DEBUG_MAX_DEPTH) {
        walk->lines->obstacle = "calls are inlined too deeply to show them all";
        return;
    }
    for (; r == 0; r = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        uint32_t scope = caller, function = walk->scopes.items[caller].function;
        if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) {
            note_call(walk, &die, function);
            continue;
        }
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) {
            uint32_t outer = tag == DW_TAG_subprogram ? NO_SCOPE : caller;
            scope = (uint32_t)walk->scopes.len;
            vec_push(&walk->scopes, {die, outer, walk->scopes.items[outer].depth + 1,
                                     outer == NO_SCOPE ? scope : function, walk->calls.len});
            claim(walk, &die, scope);
        }
        visit_children(walk, &die, scope, depth + 1);
        walk->scopes.items[scope].end_call = walk->calls.len;
    }
    if (r < 0)
        walk->lines->obstacle = DAMAGED;
}

/* libdw 0.188 looks for the target of DWARF 5's reference to a supplement in the wrong file. */
static bool follow(Dwarf_Die *die, unsigned name, Dwarf *supplement, Dwarf_Die *ret) {
    Dwarf_Attribute attribute;
    if (!dwarf_attr(die, name, &attribute))
        return false;
    if (attribute.form != DW_FORM_ref_sup4 && attribute.form != DW_FORM_ref_sup8)
        return dwarf_formref_die(&attribute, ret);
    attribute.form = attribute.form == DW_FORM_ref_sup4 ? DW_FORM_data4 : DW_FORM_data8;
    attribute.code = DW_AT_const_value;
    Dwarf_Word offset;
    return dwarf_formudata(&attribute, &offset) == 0 && dwarf_offdie(supplement, offset, ret);
}

/* As dwarf_attr_integrate(). */
static Dwarf_Attribute *inherit(Dwarf_Die die, unsigned name, Dwarf *supplement,
                                Dwarf_Attribute *storage) {
    for (int i = 0; !dwarf_attr(&die, name, storage); i++)
        if (i == MAX_REFERENCES || (!follow(&die, DW_AT_abstract_origin, supplement, &die) &&
                                    !follow(&die, DW_AT_specification, supplement, &die)))
            return NULL;
    return storage;
}

const char *lines_name_of(Dwarf_Die *die, Dwarf *supplement) {
    static const unsigned kinds[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *name = NULL;
    Dwarf_Attribute attribute;
    for (size_t i = 0; !name && i < ARRAY_LEN(kinds); i++)
        name = dwarf_formstring(inherit(*die, kinds[i], supplement, &attribute));
    return name;
}

static const char *name_of(struct walk *walk, Dwarf_Die *die) {
    return lines_name_of(die, walk->supplement) ?: "";
}

static const char *whole_path(struct walk *walk, const char *file) {
    walk->text.len = 0;
    if (file[0] != '/' && walk->directory && walk->directory[0] == '/')
        buffer_printf(&walk->text, "%s/", walk->directory);
    buffer_put_text(&walk->text, file);
    return buffer_text(&walk->text);
}

static uint32_t file_id(struct walk *walk, const char *file) {
    return file ? strings_intern(&walk->lines->texts, whole_path(walk, file)) : 0;
}

/* For the files that frames have named. All zeroes stands for a checksum that is not known. */
static void add_checksums(struct walk *walk) {
    Dwarf_Attribute attribute;
    Dwarf_Word position;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(&walk->unit, DW_AT_stmt_list, &attribute), &position) != 0 ||
        dwarf_getsrcfiles(&walk->unit, &files, NULL) != 0)
        return;
    struct cursor table = walk->line_tables;
    cursor_take(&table, position);
    AUTO(vec_free) md5_list checksums = {};
    source_checksums_read(table, &checksums);
    for (size_t i = 0; i < checksums.len; i++) {
        const char *file = dwarf_filesrc(files, i, NULL, NULL);
        uint32_t id = file ? strings_find(&walk->lines->texts, whole_path(walk, file)) : UINT32_MAX;
        if (id != UINT32_MAX &&
            memcmp(&checksums.items[i], &(struct md5){}, sizeof(struct md5)) != 0)
            table_put(&walk->lines->checksums, &id, NULL)->md5 = checksums.items[i];
    }
}

static struct debug_frame call_site(struct walk *walk, Dwarf_Die *call) {
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) != 0 ||
        dwarf_getsrcfiles(&walk->unit, &files, NULL) != 0)
        return (struct debug_frame){};
    return (struct debug_frame){0, file_id(walk, dwarf_filesrc(files, file, NULL, NULL)),
                                (uint32_t)line};
}

/* Empty for an indirect call. */
static const char *callee_of(struct walk *walk, size_t call) {
    Dwarf_Die *die = &walk->calls.items[call].die, callee;
    return name_of(walk, follow(die, DW_AT_call_origin, walk->supplement, &callee) ? &callee : die);
}

static void find_twins(struct walk *walk, uint32_t symbol) {
    if (TAKE(walk->twins_symbol, symbol) == symbol)
        return;
    walk->twins.len = 0;
    const char *symbols = strings_text(&walk->lines->texts, symbol);
    if (!folded_is_list(symbols))
        return;
    AUTO(folded_names_free) struct folded_names names = {};
    folded_names_add(&names, symbols);
    for (uint32_t i = NO_SCOPE + 1; i < walk->scopes.len; i++) {
        Dwarf_Die *die = &walk->scopes.items[i].die;
        bool has_code = dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
        if (walk->scopes.items[i].function == i && has_code &&
            folded_names_find(&names, name_of(walk, die)) >= 0)
            vec_push(&walk->twins, i);
    }
}

static uint64_t declared_at(struct walk *walk, uint32_t scope, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(inherit(walk->scopes.items[scope].die, name, walk->supplement, &attribute),
                    &value);
    return value;
}

/* Linkers keep the rows of every folded function, and libdw sorts a unit's rows into one list. The
 * instances of one template have the same rows. */
static bool rows_are_mixed(struct walk *walk, uint32_t function) {
    vec_foreach(twin, &walk->twins) {
        if (declared_at(walk, *twin, DW_AT_decl_line) !=
                declared_at(walk, function, DW_AT_decl_line) ||
            declared_at(walk, *twin, DW_AT_decl_file) !=
                declared_at(walk, function, DW_AT_decl_file))
            return true;
    }
    return false;
}

/* See `calls` of struct debug_place. lld and mold erase the addresses of the functions that they
 * fold away, so of those it is known what they call, but not where. */
static uint32_t describe_calls(struct walk *walk, uint64_t address, uint32_t function) {
    struct call_key key = {address, function};
    __auto_type location = table_find(&walk->locations, &key);
    const char *callee = location ? callee_of(walk, location->call) : "";
    if (!callee[0])
        return 0;
    walk->text.len = 0;
    buffer_put_text(&walk->text, callee);
    size_t count = 0;
    vec_foreach(twin, &walk->twins) {
        struct scope *scope = &walk->scopes.items[*twin];
        if (*twin == function || (count += scope->end_call - scope->first_call) > MAX_TWIN_CALLS)
            continue;
        for (size_t i = scope->first_call; i < scope->end_call; i++)
            if (walk->calls.items[i].function == *twin)
                buffer_printf(&walk->text, FOLDED_SEPARATOR "%s" FOLDED_SEPARATOR "%s",
                              name_of(walk, &scope->die), callee_of(walk, i));
    }
    return strings_intern(&walk->lines->texts, buffer_text(&walk->text));
}

static void describe(struct walk *walk, size_t index) {
    struct lines *lines = walk->lines;
    struct debug_place *place = &lines->places[index];
    struct scope *scope = &walk->scopes.items[walk->innermost[index]];
    find_twins(walk, place->symbol);
    place->calls = describe_calls(walk, lines->addresses[index], scope->function);

    struct debug_frame frame = {};
    Dwarf_Line *row = dwarf_getsrc_die(&walk->unit, lines->addresses[index]);
    int line;
    if (row && dwarf_lineno(row, &line) == 0 && !rows_are_mixed(walk, scope->function))
        frame =
            (struct debug_frame){0, file_id(walk, dwarf_linesrc(row, NULL, NULL)), (uint32_t)line};

    place->first_frame = (uint32_t)lines->frames.len;
    place->frame_count = MAX(scope->depth, 1);
    vec_resize(&lines->frames, lines->frames.len + place->frame_count);
    struct debug_frame *frames = lines->frames.items + place->first_frame;
    frames[0] = frame;
    for (; scope->depth; scope = &walk->scopes.items[scope->caller]) {
        frame.function = strings_intern(&lines->texts, name_of(walk, &scope->die));
        if (!frame.function && scope->depth > 1)
            lines->obstacle = "the debug information does not name some inlined calls";
        frame.first_line =
            (uint32_t)declared_at(walk, (uint32_t)(scope - walk->scopes.items), DW_AT_decl_line);
        frames[scope->depth - 1] = frame;
        frame = call_site(walk, &scope->die);
    }
}

static const char *directory_of(Dwarf_Die *unit) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
}

static void read_unit(struct walk *walk) {
    struct lines *lines = walk->lines;
    if (dwarf_tag(&walk->unit) == DW_TAG_invalid)
        lines->obstacle = DAMAGED;
    walk->in_unit.len = 0;
    claim(walk, &walk->unit, NO_SCOPE);
    if (walk->in_unit.len == 0)
        return;
    const char *split_name = split_file_name(&walk->unit);
    if (split_name && !split_unit_open(&walk->split_files, walk->elf, &walk->unit, &walk->split) &&
        !lines->obstacle) {
        AUTO_FREE char *obstacle =
            xasprintf("inlined calls are in %.200s, which is missing or of another build; put it, "
                      "or a .dwp package, beside the program",
                      split_name);
        lines->obstacle = strings_keep(&lines->texts, obstacle);
    }
    Dwarf_Lines *rows;
    size_t row_count;
    if (dwarf_getsrclines(&walk->unit, &rows, &row_count) != 0)
        lines->obstacle = DAMAGED;
    walk->directory = directory_of(&walk->unit);
    walk->scopes.len = walk->calls.len = walk->twins.len = walk->twins_symbol = 0;
    table_free(&walk->locations);
    vec_resize(&walk->scopes, NO_SCOPE + 1);
    visit_children(walk, walk->split.dwarf ? &walk->split.die : &walk->unit, NO_SCOPE, 0);
    vec_foreach(index, &walk->in_unit)
        describe(walk, *index);
    add_checksums(walk);
    dwarf_end(TAKE_PTR(walk->split.dwarf));
}

/* Half of all debug information describes only variables, and is left out. */
static Dwarf *open_dwarf(Elf *elf, struct unpacked *unpacked) {
    static const char *const used[] = {
        ".debug_info", ".debug_abbrev",      ".debug_line",   ".debug_line_str", ".debug_str",
        ".debug_addr", ".debug_str_offsets", ".debug_ranges", ".debug_rnglists", NULL};
    return sections_open_dwarf(elf, used, DWARF_SECTION_MAX_BYTES, unpacked);
}

void lines_list_splits(int fd, const uint64_t *addresses, size_t count, struct buffer *out) {
    AUTO(unpacked_free) struct unpacked unpacked = {};
    AUTO(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    AUTO(dwarf_endp) Dwarf *dwarf = open_dwarf(elf, &unpacked);
    const struct lines lines = {addresses, count};
    AUTO(vec_free) code_ranges ranges = {};
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        const char *name = split_file_name(&die);
        bool is_wanted = false;
        ranges.len = 0;
        read_ranges(&die, &ranges);
        vec_foreach(range, &ranges)
            is_wanted |= range->start > 1 &&
                         first_from(&lines, range->start) < first_from(&lines, range->end);
        if (name && is_wanted) {
            buffer_put_string(out, directory_of(&die) ?: "");
            buffer_put_string(out, name);
        }
    }
}

bool lines_read(struct lines *lines, Elf *elf, const struct debug_files *files) {
    AUTO(unpacked_free) struct unpacked unpacked = {};
    AUTO(elf_endp)
    Elf *alt_elf = files->alt_fd < 0 ? NULL : elf_begin(files->alt_fd, ELF_C_READ, NULL);
    AUTO(dwarf_endp) Dwarf *alt = open_dwarf(alt_elf, &unpacked);
    AUTO(dwarf_endp) Dwarf *dwarf = open_dwarf(elf, &unpacked);
    if (dwarf && alt)
        dwarf_setalt(dwarf, alt);

    struct walk walk = {lines, elf, alt, .innermost = xnew(uint32_t, lines->count)};
    GElf_Shdr header;
    if (dwarf) /* which has unpacked it */
        walk.line_tables = section_cursor(section_find(elf, ".debug_line", &header));
    vec_foreach(contents, &files->splits)
        split_files_add(&walk.split_files, contents);
    Dwarf_CU *unit = NULL;
    size_t units = 0;
    int r;
    for (; (r = dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &walk.unit, NULL)) == 0; units++)
        read_unit(&walk);
    if (units == 0 || r < 0)
        lines->obstacle = DAMAGED;
    split_files_free(&walk.split_files);
    free(walk.innermost);
    vec_free(&walk.scopes);
    vec_free(&walk.calls);
    vec_free(&walk.in_unit);
    table_free(&walk.locations);
    vec_free(&walk.twins);
    vec_free(&walk.ranges);
    buffer_free(&walk.text);
    return units > 0;
}
