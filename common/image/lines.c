/* libdw's own search for an address's scopes walks a unit anew each time, and its search for the
 * unit needs .debug_aranges, which clang leaves out. So the search is turned around: each unit that
 * holds any of the addresses is walked once, and each function in it claims those in its ranges. */
#include "image/lines.h"

#include <dwarf.h>

#include "image/elf_file.h"

#define NO_SCOPE 0
#define DAMAGED "the debug information is damaged; install it again"

/* A function, or an inlined call within `caller`. */
struct scope {
    Dwarf_Die die;
    uint32_t caller, depth;
};

struct walk {
    struct lines *lines;
    Dwarf_Die unit;
    const char *directory;
    VEC(struct scope) scopes;
    uint32_t *innermost; /* for each address */
    VEC(size_t) in_unit; /* the addresses that no earlier unit has described */
    struct buffer path;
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

/* With NO_SCOPE, `die` is the unit. A linker moves the code that it discards to address 0 or 1. */
static void claim(struct walk *walk, Dwarf_Die *die, uint32_t scope) {
    const struct lines *lines = walk->lines;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        for (size_t i = first_from(lines, start);
             start > 1 && i < lines->count && lines->addresses[i] < end; i++) {
            if (scope == NO_SCOPE && lines->places[i].frame_count == 0 &&
                walk->in_unit.len < lines->count)
                vec_push(&walk->in_unit, i);
            walk->innermost[i] = scope;
        }
    }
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
        uint32_t scope = caller;
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) {
            uint32_t outer = tag == DW_TAG_subprogram ? NO_SCOPE : caller;
            scope = (uint32_t)walk->scopes.len;
            vec_push(&walk->scopes, {die, outer, walk->scopes.items[outer].depth + 1});
            claim(walk, &die, scope);
        }
        visit_children(walk, &die, scope, depth + 1);
    }
    if (r < 0)
        walk->lines->obstacle = DAMAGED;
}

static uint32_t name_of(struct walk *walk, Dwarf_Die *die) {
    static const unsigned kinds[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        Dwarf_Attribute attribute;
        const char *name = dwarf_formstring(dwarf_attr_integrate(die, kinds[i], &attribute));
        if (name)
            return strings_intern(&walk->lines->texts, name);
    }
    return 0;
}

static uint32_t file_id(struct walk *walk, const char *file) {
    if (!file)
        return 0;
    walk->path.len = 0;
    if (file[0] != '/' && walk->directory && walk->directory[0] == '/')
        buffer_printf(&walk->path, "%s/", walk->directory);
    buffer_put_text(&walk->path, file);
    return strings_intern(&walk->lines->texts, buffer_text(&walk->path));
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

static void describe(struct walk *walk, size_t index) {
    struct lines *lines = walk->lines;
    struct debug_frame frame = {};
    Dwarf_Line *row = dwarf_getsrc_die(&walk->unit, lines->addresses[index]);
    int line;
    if (row && dwarf_lineno(row, &line) == 0)
        frame =
            (struct debug_frame){0, file_id(walk, dwarf_linesrc(row, NULL, NULL)), (uint32_t)line};

    struct scope *scope = &walk->scopes.items[walk->innermost[index]];
    struct debug_place *place = &lines->places[index];
    place->first_frame = (uint32_t)lines->frames.len;
    place->frame_count = MAX(scope->depth, 1);
    vec_resize(&lines->frames, lines->frames.len + place->frame_count);
    struct debug_frame *frames = lines->frames.items + place->first_frame;
    frames[0] = frame;
    for (; scope->depth; scope = &walk->scopes.items[scope->caller]) {
        frame.function = name_of(walk, &scope->die);
        if (!frame.function && scope->depth > 1)
            lines->obstacle = "the debug information does not name some inlined calls";
        frames[scope->depth - 1] = frame;
        frame = call_site(walk, &scope->die);
    }
}

static void read_unit(struct walk *walk, uint8_t type) {
    if (dwarf_tag(&walk->unit) == DW_TAG_invalid)
        walk->lines->obstacle = DAMAGED;
    walk->in_unit.len = 0;
    claim(walk, &walk->unit, NO_SCOPE);
    if (walk->in_unit.len == 0)
        return;
    if (type == DW_UT_skeleton)
        walk->lines->obstacle =
            "inlined calls are in .dwo files, which are not read; build without -gsplit-dwarf";
    Dwarf_Lines *rows;
    size_t row_count;
    if (dwarf_getsrclines(&walk->unit, &rows, &row_count) != 0)
        walk->lines->obstacle = DAMAGED;
    Dwarf_Attribute attribute;
    walk->directory = dwarf_formstring(dwarf_attr(&walk->unit, DW_AT_comp_dir, &attribute));
    walk->scopes.len = 0;
    vec_resize(&walk->scopes, NO_SCOPE + 1);
    visit_children(walk, &walk->unit, NO_SCOPE, 0);
    vec_foreach(index, &walk->in_unit)
        describe(walk, *index);
}

/* libdw inflates every section that it knows, and half of the bytes describe only variables. This
 * changes only libelf's copy of the headers. */
static Dwarf *open_dwarf(Elf *elf) {
    static const char *const unused[] = {".debug_loc",     ".debug_loclists", ".debug_macro",
                                         ".debug_macinfo", ".debug_frame",    ".debug_pubnames",
                                         ".debug_aranges"};
    for (size_t i = 0; i < ARRAY_LEN(unused); i++) {
        GElf_Shdr header;
        Elf_Scn *section = section_find(elf, unused[i], &header);
        header.sh_type = SHT_NOBITS;
        if (section)
            gelf_update_shdr(section, &header);
    }
    return elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
}

bool lines_read(struct lines *lines, int fd, int alt_fd) {
    elf_version(EV_CURRENT);
    AUTO(elf_endp) Elf *alt_elf = alt_fd < 0 ? NULL : elf_begin(alt_fd, ELF_C_READ, NULL);
    AUTO(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    AUTO(dwarf_endp) Dwarf *alt = open_dwarf(alt_elf);
    AUTO(dwarf_endp) Dwarf *dwarf = open_dwarf(elf);
    if (dwarf && alt)
        dwarf_setalt(dwarf, alt);

    struct walk walk = {lines, .innermost = xnew(uint32_t, lines->count)};
    Dwarf_CU *unit = NULL;
    uint8_t type;
    size_t units = 0;
    int r;
    for (; (r = dwarf_get_units(dwarf, unit, &unit, NULL, &type, &walk.unit, NULL)) == 0; units++)
        read_unit(&walk, type);
    if (units == 0)
        lines->obstacle = "the debug information is damaged, or compressed in a way that libdw "
                          "does not know; install it again, or use objcopy to decompress it";
    else if (r < 0)
        lines->obstacle = DAMAGED;
    free(walk.innermost);
    vec_free(&walk.scopes);
    vec_free(&walk.in_unit);
    buffer_free(&walk.path);
    return units > 0;
}
