#include "runtime/reader/runtime_file.h"

#include <gelf.h>

#include "base/file.h"

#define MAX_SEGMENTS 64
#define MAX_SYMBOLS 65536
#define MAX_FUNCTIONS (1 << 20)
#define PAGE_BYTES 4096

static bool is_listed(const char *const *patterns, const char *name) {
    for (; *patterns; patterns++) {
        const char *wanted = *patterns, *found = name;
        while (*wanted && *wanted == *found) {
            wanted++;
            found++;
        }
        if (*wanted == '*' || (!*wanted && !*found))
            return true;
    }
    return false;
}

typedef void (*symbol_fn)(struct runtime_file *file, const GElf_Sym *symbol, const char *name);

static void visit_table(struct runtime_file *file, Elf_Data *symbols, Elf_Data *names,
                        symbol_fn visit) {
    if (!symbols || !names || !names->d_buf || !names->d_size ||
        ((const char *)names->d_buf)[names->d_size - 1])
        return;
    GElf_Sym symbol;
    for (int i = 1; gelf_getsym(symbols, i, &symbol); i++)
        if (symbol.st_shndx != SHN_UNDEF && symbol.st_name < names->d_size)
            visit(file, &symbol, (const char *)names->d_buf + symbol.st_name);
}

static void visit_symbols(struct runtime_file *file, Elf *elf, symbol_fn visit) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_DYNSYM || header.sh_type == SHT_SYMTAB))
            visit_table(file, elf_getdata(section, NULL),
                        elf_getdata(elf_getscn(elf, header.sh_link), NULL), visit);
}

static void add_listed(struct runtime_file *file, const GElf_Sym *symbol, const char *name) {
    if (file->symbols.len < MAX_SYMBOLS && is_listed(file->ops->symbols, name) &&
        strings_intern(&file->names, name) == file->symbols.len)
        vec_push(&file->symbols, {symbol->st_value, symbol->st_size});
}

static void read_elf(struct runtime_file *file, Elf *elf) {
    GElf_Phdr segment;
    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD)
            vec_push(&file->segments,
                     {segment.p_vaddr, segment.p_offset, segment.p_filesz, segment.p_flags & PF_X});
    visit_symbols(file, elf, add_listed);
}

struct runtime_file *runtime_file_open(int fd, const struct stat *status,
                                       const struct runtime_ops *ops) {
    struct runtime_file *file = xnew(struct runtime_file, 1);
    *file = (struct runtime_file){0, fd, *status, ops};
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf && elf_kind(elf) == ELF_K_ELF)
        read_elf(file, elf);
    GElf_Ehdr header;
    file->is_x86_64 = elf && gelf_getehdr(elf, &header) && header.e_machine == EM_X86_64 &&
                      gelf_getclass(elf) == ELFCLASS64;
    elf_end(elf);
    return file;
}

void runtime_file_free(struct runtime_file *file) {
    closep(&file->fd);
    vec_free(&file->segments);
    strings_free(&file->names);
    vec_free(&file->symbols);
    vec_free(&file->parts);
    free(file);
}

bool runtime_file_read(const struct runtime_file *file, uint64_t address, void *out,
                       size_t size_bytes) {
    vec_foreach(segment, &file->segments) {
        uint64_t within = address - segment->address;
        if (within <= segment->size_bytes && size_bytes <= segment->size_bytes - within)
            return file_read_at(file->fd, out, size_bytes, segment->offset + within) >= 0;
    }
    return false;
}

const struct runtime_symbol *runtime_file_symbol(const struct runtime_file *file,
                                                 const char *name) {
    uint32_t id = strings_find(&file->names, name);
    return id < file->symbols.len ? &file->symbols.items[id] : NULL;
}

static void add_part(struct runtime_file *file, const GElf_Sym *symbol, const char *name) {
    if (GELF_ST_TYPE(symbol->st_info) == STT_FUNC && file->parts.len < MAX_FUNCTIONS)
        vec_push(&file->parts, {symbol->st_value, file->ops->is_own_function(name)});
}

static int compare_parts(const void *a, const void *b, void *context) {
    const struct code_part *first = a, *second = b;
    return COMPARE(first->address, second->address) ?: COMPARE(first->is_own, second->is_own);
}

/* Not when the file is opened, since samples have no language frames until the detection ends. */
static void read_parts(struct runtime_file *file) {
    Elf *elf = elf_begin(file->fd, ELF_C_READ, NULL);
    vec_push(&file->parts, {0, true});
    visit_symbols(file, elf, add_part);
    elf_end(elf);
    vec_sort(&file->parts, compare_parts, NULL);
    __typeof__(file->parts) merged = {};
    vec_foreach(part, &file->parts)
        if (!merged.len || vec_last(&merged)->is_own != part->is_own)
            vec_push(&merged, *part);
    vec_free(&file->parts);
    file->parts = merged;
}

bool runtime_file_is_own(struct runtime_file *file, uint64_t address) {
    if (!file->parts.len)
        read_parts(file);
    size_t low = 0;
    for (size_t high = file->parts.len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (file->parts.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low == 0 || file->parts.items[low - 1].is_own;
}

bool runtime_file_place(const struct runtime_file *file, uint64_t start, uint64_t offset,
                        struct runtime_process *process) {
    uint64_t low = UINT64_MAX, high = 0;
    bool is_found = false;
    vec_foreach(segment, &file->segments) {
        if (!segment->is_executable)
            continue;
        low = MIN(low, segment->address);
        high = MAX(high, segment->address + segment->size_bytes);
        uint64_t before_bytes = segment->offset % PAGE_BYTES;
        if (offset + before_bytes - segment->offset < segment->size_bytes + before_bytes) {
            process->bias = start - offset + segment->offset - segment->address;
            is_found = true;
        }
    }
    process->code_start = low + process->bias;
    process->code_end = high + process->bias;
    return is_found;
}
