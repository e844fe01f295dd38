/* One name for each address that has several symbols.
 *
 * They are either aliases, which are names of one function, or functions that were folded because
 * their code is identical. Any alias is a true name, and the plainest is kept. Of folded functions
 * only one ran, so all are kept (folded.h). ELF does not record which case it is, so that is judged
 * by the conventions that aliases follow, and by whether the file's linker can fold at all. */
#include <dwarf.h>

#include "debuginfo/lines.h"
#include "elf/elf_file.h"
#include "elf/folded.h"

static bool is_better(const struct elf_file *file, const struct range *a, const struct range *b) {
    const char *a_name = file->names.items[a->name], *b_name = file->names.items[b->name];
    if (!a_name || !b_name)
        return a_name;
    uint32_t a_faults = a->tag | (strchr(a_name, '@') ? SYMBOL_VERSIONED : 0);
    uint32_t b_faults = b->tag | (strchr(b_name, '@') ? SYMBOL_VERSIONED : 0);
    return a_faults != b_faults ? a_faults < b_faults : alias_compare(a_name, b_name) < 0;
}

static bool is_mangled(const char *name) {
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

static bool is_gold(Elf *elf) {
    GElf_Shdr header;
    return section_find(elf, ".note.gnu.gold-version", &header);
}

/* The symbols at one address. */
struct group {
    const struct range *symbols, *best;
    size_t count;
    bool linker_folds;
};

/* Whether two names differ only as the variants C1 and C2 of a constructor, or D1 and D2, do. */
static bool is_variant(const char *a, const char *b) {
    size_t same = 0;
    while (a[same] && a[same] == b[same])
        same++;
    if (!a[same] || !b[same])
        return a[same] == b[same] || a[same] == '.' || b[same] == '.';
    return same && strchr("CD", a[same - 1]) && streq(a + same + 1, b + same + 1);
}

/* A C name without what tells a C library's aliases apart: "_IO_new_fopen" and "fopen64" both give
 * "fopen_". */
static const char *stem_of(const char *name, struct buffer *out) {
    static const char *const synonyms[][2] = {
        {"GI", ""},
        {"IO", ""},
        {"libc", ""},
        {"new", ""},
        {"bcmp", "memcmp"},
        {"gsignal", "raise"},
        {"cfree", "free"},
        {"index", "strchr"},
        {"memmove", "memcpy"},
        {"rindex", "strrchr"},
        {"strtoimax", "strtol"},
        {"strtoll", "strtol"},
        {"strtoq", "strtol"},
        {"strtoull", "strtoul"},
        {"strtoumax", "strtoul"},
        {"strtouq", "strtoul"},
    };
    out->len = 0;
    bool is_private = name[0] == '_';
    for (size_t length; *(name += strspn(name, "_")); name += length) {
        length = strcspn(name, "_");
        const char *word = name;
        size_t kept = length > 2 && after_prefix(name + length - 2, "64") ? length - 2 : length;
        for (size_t i = 0; i < ARRAY_LEN(synonyms) && word == name; i++) {
            if (strlen(synonyms[i][0]) == kept && after_prefix(name, synonyms[i][0]) &&
                (is_private || synonyms[i][1][0]))
                kept = strlen(word = synonyms[i][1]);
        }
        if (kept)
            buffer_printf(out, "%.*s_", (int)kept, word);
    }
    return buffer_text(out);
}

/* As with __strtol_internal and strtol. */
static bool extends(const char *a, const char *b) {
    return strstr(a, b + strspn(b, "_")) || strstr(b, a + strspn(a, "_"));
}

static bool is_reserved(const char *name) {
    return name && (after_prefix(name, "__") || after_prefix(name, "_IO_"));
}

/* A C library defines __name, and gives it public names, which are weak. Of C functions, GCC itself
 * folds those that are static. */
static bool may_be_other_function(const struct elf_file *file, const struct group *group,
                                  const struct range *symbol, bool has_reserved_name) {
    const char *name = file->names.items[symbol->name];
    const char *best = file->names.items[group->best->name];
    if (!name || symbol->size_bytes != group->best->size_bytes || symbol->tag & SYMBOL_SIZELESS ||
        symbol->tag == (SYMBOL_LOCAL | SYMBOL_WEAK) /* from Go's table */ || strchr(name, '@'))
        return false;
    if (is_mangled(name) && is_mangled(best))
        return !is_variant(name, best);
    if (streq(name, best))
        return false;
    if (!group->linker_folds)
        return !has_reserved_name && symbol->tag & group->best->tag & SYMBOL_LOCAL;
    if (!is_mangled(name) && symbol->tag & SYMBOL_WEAK)
        return !has_reserved_name && !extends(name, best);
    if (group->best->tag & SYMBOL_WEAK && !is_mangled(best) && is_reserved(name))
        return false;
    return !(is_reserved(name) || is_reserved(best)) || !extends(name, best);
}

/* The id of the group's name. */
static uint32_t name_group(struct elf_file *file, const struct group *group) {
    const char *best = file->names.items[group->best->name];
    if (!best || ranges_find(file->resolvers.items, file->resolvers.len, group->best->address))
        return group->best->name;
    bool has_reserved_name = false;
    for (size_t i = 0; i < group->count; i++)
        has_reserved_name |= is_reserved(file->names.items[group->symbols[i].name]);

    AUTO(buffer_free) struct buffer joined = {};
    AUTO(buffer_free) struct buffer stem = {};
    AUTO(strings_free) struct strings stems = {};
    for (size_t i = 0;
         i < group->count && stems.all.len < FOLDED_MAX_NAMES && joined.len < FOLDED_MAX_BYTES;
         i++) {
        if (!may_be_other_function(file, group, &group->symbols[i], has_reserved_name))
            continue;
        if (stems.all.len == 0) {
            strings_intern(&stems, is_mangled(best) ? best : stem_of(best, &stem));
            buffer_put_text(&joined, best);
        }
        const char *name = file->names.items[group->symbols[i].name];
        size_t known = stems.all.len;
        if (strings_intern(&stems, is_mangled(name) ? name : stem_of(name, &stem)) == known)
            buffer_printf(&joined, FOLDED_SEPARATOR "%s", name);
    }
    if (stems.all.len < 2)
        return group->best->name;
    vec_push(&file->names, arena_copy_text(&file->made_names, (char *)joined.data, joined.len));
    return (uint32_t)file->names.len - 1;
}

/* bfd cannot fold. lld and mold can, and are known even after stripping, since only they put the
 * unwind tables before the code. */
void symbols_choose(struct elf_file *file, range_list *symbols) {
    GElf_Phdr index;
    uint64_t folds_from = is_gold(file->sources[ELF_MAIN])                  ? 0
                          : elf_file_segment(file, PT_GNU_EH_FRAME, &index) ? index.p_vaddr
                                                                            : UINT64_MAX;
    ranges_sort(symbols);
    size_t kept = 0;
    for (size_t i = 0; i < symbols->len;) {
        const struct range *first = &symbols->items[i];
        struct group group = {first, first, 1, first->address >= folds_from};
        for (i++; i < symbols->len && symbols->items[i].address == first->address; i++) {
            group.count++;
            if (is_better(file, &symbols->items[i], group.best))
                group.best = &symbols->items[i];
        }
        struct range chosen = *group.best;
        if (group.count > 1 && symbols != &file->resolvers)
            chosen.name = name_group(file, &group);
        symbols->items[kept++] = chosen;
    }
    symbols->len = kept;
}

struct described {
    struct elf_file *file;
    TABLE(struct {
        uint64_t key; /* where code starts */
        uint32_t ranges;
        const char *name; /* of the first function that is described there */
        bool has_several;
    }) starts;
};

static bool next_start(Dwarf_Die *die, ptrdiff_t *at, Dwarf_Addr *base, struct range *ret) {
    Dwarf_Addr start, end;
    *at = dwarf_ranges(die, *at, base, &start, &end);
    if (*at > 0)
        *ret = (struct range){start, (uint32_t)(end - start)};
    return *at > 0;
}

static void add_name(struct elf_file *file, const char *name, const struct range *range) {
    symbols_add(file, arena_copy_text(&file->made_names, name, strlen(name)), range->address,
                range->size_bytes, SYMBOL_LOCAL | SYMBOL_DESCRIBED);
}

static int visit_function(Dwarf_Die *die, void *context) {
    struct described *described = context;
    Dwarf_Addr base;
    struct range range;
    for (ptrdiff_t at = 0; next_start(die, &at, &base, &range);) {
        __auto_type start = table_find(&described->starts, &range.address);
        const char *name = start && start->ranges > 1 ? lines_name_of(die, NULL) : NULL;
        if (!name || streq(name, start->name = start->name ?: name))
            continue;
        if (!TAKE(start->has_several, true))
            add_name(described->file, start->name, &range);
        add_name(described->file, name, &range);
    }
    return DWARF_CB_OK;
}

/* Counts the unit's ranges, or else tells whether any shares its start with another. */
static bool visit_ranges(struct described *described, Dwarf_Die *unit, bool counts) {
    Dwarf_Addr base;
    struct range range;
    for (ptrdiff_t at = 0; next_start(unit, &at, &base, &range);) {
        if (!elf_file_holds_code(described->file, range.address, range.size_bytes) ||
            !range.address)
            continue;
        uint32_t ranges = table_put(&described->starts, &range.address, NULL)->ranges += counts;
        if (!counts && ranges > 1)
            return true;
    }
    return false;
}

/* gold drops the symbol of a static function that it folds, but points its debug information at the
 * code that it kept. Only the units in which that shows are walked. */
void aliases_read_dropped(struct elf_file *file) {
    static const char *const sections[] = {
        ".debug_info", ".debug_abbrev", ".debug_str",      ".debug_str_offsets",
        ".debug_addr", ".debug_ranges", ".debug_rnglists", NULL};
    if (!is_gold(file->sources[ELF_MAIN]))
        return;
    /* A handle of its own, so that the sections' memory is not kept. */
    int source = file->sources[ELF_DEBUG] ? ELF_DEBUG : ELF_MAIN;
    AUTO(unpacked_free) struct unpacked unpacked = {};
    AUTO(elf_endp) Elf *own = elf_begin(file->fds[source], ELF_C_READ, NULL);
    AUTO(dwarf_endp)
    Dwarf *dwarf = sections_open_dwarf(own, sections, SECTION_MAX_BYTES, &unpacked);
    struct described described = {file};
    for (int pass = 0; dwarf && pass < 2; pass++) {
        Dwarf_Die die;
        for (Dwarf_CU *unit = NULL;
             dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
            if (visit_ranges(&described, &die, pass == 0))
                dwarf_getfuncs(&die, visit_function, &described, 0);
    }
    table_free(&described.starts);
}
