/* libdw joins a skeleton to its unit only by opening the .dwo file itself, which the sandbox
 * forbids and the access rules could not check, and before version 0.191 it reads no packages. So
 * libdw is shown the split unit alone, and what that takes from its skeleton, which is addresses
 * and their ranges, is resolved here. See DWARF 5, sections 2.17.3 and 7.3.5. */
#include "debuginfo/split_dwarf.h"

#include <dwarf.h>

/* The sections that a package divides among its units, and then the one that they share. */
enum {
    PART_INFO,
    PART_ABBREV,
    PART_STR_OFFSETS,
    PART_RNGLISTS,
    PARTS
};

static const char *const section_names[] = {".debug_info.dwo",        ".debug_abbrev.dwo",
                                            ".debug_str_offsets.dwo", ".debug_rnglists.dwo",
                                            ".debug_str.dwo",         NULL};
static const uint32_t column_ids[PARTS] = {DW_SECT_INFO, DW_SECT_ABBREV, DW_SECT_STR_OFFSETS,
                                           DW_SECT_RNGLISTS};

struct split_file {
    Elf *elf;
    Elf_Data *data[PARTS]; /* libelf's, which is narrowed to the open unit */
    struct cursor whole[PARTS];
};

struct split_entry {
    uint64_t key; /* the unit's id */
    size_t file;
    struct cursor parts[PARTS];
};

static struct cursor unpack(Elf *elf, const char *name, struct unpacked *unpacked) {
    const Elf_Data *data = section_unpack(elf, name, DWARF_SECTION_MAX_BYTES, unpacked);
    return data ? cursor_over(data->d_buf, data->d_size) : (struct cursor){};
}

static struct cursor skip(struct cursor in, uint64_t size_bytes) {
    cursor_take(&in, size_bytes);
    return in;
}

static uint64_t read_sized(struct cursor *in, uint8_t size_bytes) {
    return size_bytes == 8 ? cursor_u64(in) : cursor_u32(in);
}

static struct split_entry *add_entry(struct split_files *files, uint64_t id) {
    struct split_entry *entry = table_put(&files->units, &id, NULL);
    *entry = (struct split_entry){id, files->files.len - 1};
    return entry;
}

/* A hash table of ids, with rows of offsets and of sizes. Version 2 is GNU's, for DWARF 4. */
static void read_index(struct split_files *files, struct cursor in) {
    const struct split_file *file = vec_last(&files->files);
    uint64_t version = cursor_u32(&in), columns = cursor_u32(&in), rows = cursor_u32(&in);
    uint64_t slots = cursor_u32(&in);
    if (columns > 16)
        return;
    struct cursor ids = cursor_split(&in, slots * 8), row_numbers = cursor_split(&in, slots * 4);
    struct cursor heading = cursor_split(&in, columns * 4);
    struct cursor offsets = cursor_split(&in, rows * columns * 4);
    struct cursor sizes = cursor_split(&in, rows * columns * 4);
    while (!in.failed && ids.left) {
        uint64_t id = cursor_u64(&ids), row = cursor_u32(&row_numbers);
        if (row == 0 || row > rows)
            continue;
        struct split_entry *entry = add_entry(files, id);
        struct cursor offset = skip(offsets, (row - 1) * columns * 4);
        struct cursor size = skip(sizes, (row - 1) * columns * 4);
        for (struct cursor column = heading; column.left;) {
            uint32_t kind = cursor_u32(&column), at = cursor_u32(&offset),
                     bytes = cursor_u32(&size);
            for (size_t part = 0; part < (version == 5 ? PARTS : PART_RNGLISTS); part++) {
                struct cursor rest = skip(file->whole[part], at);
                if (column_ids[part] == kind)
                    entry->parts[part] = cursor_split(&rest, bytes);
            }
        }
    }
}

static uint64_t id_of(Dwarf_CU *unit) {
    uint64_t id = 0;
    dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

static Dwarf *open_dwarf(struct split_files *files, Elf *elf) {
    return sections_open_dwarf(elf, section_names, DWARF_SECTION_MAX_BYTES, &files->unpacked);
}

void split_files_add(struct split_files *files, const struct buffer *contents) {
    Elf *elf = elf_memory((char *)contents->data, contents->len);
    struct split_file *file = vec_push(&files->files, {elf});
    const char *ident = elf_getident(elf, NULL);
    if (!ident || ident[EI_DATA] != ELFDATA2LSB)
        return;
    for (size_t i = 0; i < PARTS; i++) {
        file->data[i] =
            section_unpack(elf, section_names[i], DWARF_SECTION_MAX_BYTES, &files->unpacked);
        if (file->data[i])
            file->whole[i] = cursor_over(file->data[i]->d_buf, file->data[i]->d_size);
    }
    struct cursor index = unpack(elf, ".debug_cu_index", &files->unpacked);
    if (index.left)
        return read_index(files, index);
    AUTO(dwarf_endp) Dwarf *dwarf = open_dwarf(files, elf);
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, NULL, NULL) == 0;)
        memcpy(add_entry(files, id_of(unit))->parts, file->whole, sizeof(file->whole));
}

void split_files_free(struct split_files *files) {
    vec_foreach(file, &files->files)
        elf_end(file->elf);
    vec_free(&files->files);
    table_free(&files->units);
    unpacked_free(&files->unpacked);
}

static Dwarf_Attribute *either(Dwarf_Die *die, unsigned name, unsigned gnu_name,
                               Dwarf_Attribute *storage) {
    return dwarf_attr(die, name, storage) ?: dwarf_attr(die, gnu_name, storage);
}

const char *split_file_name(Dwarf_Die *unit) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(either(unit, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
}

/* The abbreviations tell, and are far smaller than the units. */
bool split_is_used(Elf *elf) {
    AUTO(unpacked_free) struct unpacked unpacked = {};
    GElf_Shdr header;
    struct cursor in = section_find(elf, ".debug_addr", &header)
                           ? unpack(elf, ".debug_abbrev", &unpacked)
                           : (struct cursor){};
    while (in.left) {
        if (cursor_varint(&in) == 0)
            continue;
        cursor_varint(&in); /* the tag */
        cursor_u8(&in);
        for (uint64_t name = 1; name;) {
            name = cursor_varint(&in);
            if (name == DW_AT_dwo_name || name == DW_AT_GNU_dwo_name)
                return true;
            if (cursor_varint(&in) == DW_FORM_implicit_const)
                cursor_varint(&in);
        }
    }
    return false;
}

/* The bytes of an attribute, which lies in `section`. */
static struct cursor value_of(struct cursor section, const Dwarf_Attribute *attribute) {
    return skip(section, (uintptr_t)attribute->valp - (uintptr_t)section.at);
}

/* A section of the linked file, from the offset that the skeleton gives. */
static struct cursor from_base(struct split_files *files, Elf *elf, const char *section,
                               const Dwarf_Attribute *base, uint8_t offset_bytes) {
    struct cursor value = {};
    if (base)
        value = value_of(unpack(elf, ".debug_info", &files->unpacked), base);
    return skip(unpack(elf, section, &files->unpacked), read_sized(&value, offset_bytes));
}

bool split_unit_open(struct split_files *files, Elf *elf, Dwarf_Die *skeleton,
                     struct split_unit *ret) {
    uint64_t id = id_of(skeleton->cu);
    const struct split_entry *entry = table_find(&files->units, &id);
    if (!entry)
        return false;
    const struct split_file *file = &files->files.items[entry->file];
    for (size_t i = 0; i < PARTS; i++) {
        if (file->data[i]) {
            file->data[i]->d_buf = (void *)entry->parts[i].at;
            file->data[i]->d_size = entry->parts[i].left;
        }
    }
    AUTO(dwarf_endp) Dwarf *dwarf = open_dwarf(files, file->elf);
    struct split_unit unit = {.entries = entry->parts[PART_INFO]};
    Dwarf_CU *found = NULL;
    do {
        if (dwarf_get_units(dwarf, found, &found, &unit.version, NULL, &unit.die, NULL) != 0)
            return false;
    } while (id_of(found) != id);
    dwarf_cu_info(found, NULL, NULL, NULL, NULL, NULL, &unit.address_bytes, &unit.offset_bytes);
    dwarf_lowpc(skeleton, &unit.base_address);
    Dwarf_Attribute base;
    unit.addresses =
        from_base(files, elf, ".debug_addr",
                  either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &base), unit.offset_bytes);
    unit.range_lists =
        unit.version >= 5
            ? entry->parts[PART_RNGLISTS]
            : from_base(files, elf, ".debug_ranges",
                        dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &base), unit.offset_bytes);
    unit.dwarf = TAKE_PTR(dwarf);
    *ret = unit;
    return true;
}

static uint64_t address_at(const struct split_unit *unit, uint64_t index) {
    struct cursor in = unit->addresses;
    cursor_take_array(&in, index, unit->address_bytes);
    return read_sized(&in, unit->address_bytes);
}

uint64_t split_address(const struct split_unit *unit, Dwarf_Attribute *attribute) {
    if (!attribute)
        return 0;
    struct cursor in = value_of(unit->entries, attribute);
    if (attribute->form == DW_FORM_addrx || attribute->form == DW_FORM_GNU_addr_index)
        return address_at(unit, cursor_varint(&in));
    if (attribute->form < DW_FORM_addrx1 || attribute->form > DW_FORM_addrx4)
        return 0;
    uint32_t index = 0;
    cursor_read(&in, &index, attribute->form - DW_FORM_addrx1 + 1);
    return address_at(unit, index);
}

/* A range of code that the linker discarded has the base address 0. */
static void read_list_5(const struct split_unit *unit, struct cursor in, code_ranges *out) {
    uint64_t base = unit->base_address;
    bool is_discarded = false;
    for (uint8_t kind; (kind = cursor_u8(&in)) != DW_RLE_end_of_list;) {
        uint64_t first = cursor_varint(&in);
        if (kind == DW_RLE_base_addressx) {
            is_discarded = (base = address_at(unit, first)) == 0;
            continue;
        }
        uint64_t second = cursor_varint(&in);
        if (kind == DW_RLE_startx_endx)
            vec_push(out, {address_at(unit, first), address_at(unit, second)});
        else if (kind == DW_RLE_startx_length)
            vec_push(out, {address_at(unit, first), address_at(unit, first) + second});
        else if (kind != DW_RLE_offset_pair)
            return; /* the others need relocations, which a split unit cannot have */
        else if (!is_discarded)
            vec_push(out, {base + first, base + second});
    }
}

static void read_list_4(const struct split_unit *unit, struct cursor in, code_ranges *out) {
    uint64_t base = unit->base_address;
    for (;;) {
        uint64_t start = read_sized(&in, unit->address_bytes);
        uint64_t end = read_sized(&in, unit->address_bytes);
        if (start == 0 && end == 0)
            return;
        if (start == (unit->address_bytes == 8 ? UINT64_MAX : UINT32_MAX))
            base = end;
        else
            vec_push(out, {base + start, base + end});
    }
}

void split_ranges(const struct split_unit *unit, Dwarf_Die *die, code_ranges *out) {
    Dwarf_Attribute attribute;
    uint64_t start = split_address(unit, dwarf_attr(die, DW_AT_low_pc, &attribute)), size_bytes;
    if (start && dwarf_attr(die, DW_AT_high_pc, &attribute)) {
        uint64_t end = split_address(unit, &attribute);
        if (end || dwarf_formudata(&attribute, &size_bytes) == 0)
            vec_push(out, {start, end ?: start + size_bytes});
        return;
    }
    if (!dwarf_attr(die, DW_AT_ranges, &attribute))
        return;
    struct cursor value = value_of(unit->entries, &attribute), lists = unit->range_lists;
    if (attribute.form == DW_FORM_rnglistx) {
        lists = skip(lists, unit->offset_bytes == 8 ? 20 : 12); /* the header */
        uint64_t index = cursor_varint(&value);
        value = lists;
        cursor_take_array(&value, index, unit->offset_bytes);
    }
    lists = skip(lists, read_sized(&value, unit->offset_bytes));
    if (!value.failed)
        (unit->version >= 5 ? read_list_5 : read_list_4)(unit, lists, out);
}
