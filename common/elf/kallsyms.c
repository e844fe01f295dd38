/* The kernel's functions, from text in the form of /proc/kallsyms. The text itself, cut up with
 * NULs, serves as the image's strings.
 *
 * The list has no sizes, so a function is taken to reach the next symbol. Where that is not to be
 * believed, at the end of a module or of the list, it reaches only the end of its page. Aliases and
 * markers stay in the image with size 0, for image_kernel_symbol(). */
#include "base/file.h"
#include "elf/contents.h"

#define KALLSYMS_MAX_BYTES (512 * MIB)
#define KERNEL_PAGE_BYTES 4096
#define FUNCTION_MAX_BYTES MIB
/* BPF programs are allocated one by one, so what lies between two of them may be anything. */
#define BPF_PROGRAM_MAX_BYTES (64 * KIB)

/* While parsing, a symbol's `lead_bytes` holds one of these. The lowest names an address. */
enum {
    KIND_GLOBAL,
    KIND_LOCAL,
    KIND_WEAK,
    KIND_START_MARKER,
    KIND_END_MARKER,
    KIND_DATA
};

static uint32_t symbol_kind(char type, const char *name) {
    static const struct {
        const char *name;
        uint32_t kind;
    } markers[] = {
        {"_text", KIND_START_MARKER},      {"_stext", KIND_START_MARKER},
        {"_sinittext", KIND_START_MARKER}, {"_etext", KIND_END_MARKER},
        {"_einittext", KIND_END_MARKER},
    };
    if (name[0] == '_' && name[1] != '_')
        for (size_t i = 0; i < ARRAY_LEN(markers); i++)
            if (streq(name, markers[i].name))
                return markers[i].kind;
    if (type == 'T' || type == 't')
        return type == 'T' ? KIND_GLOBAL : KIND_LOCAL;
    return type == 'W' || type == 'w' ? KIND_WEAK : KIND_DATA;
}

static char *parse_address(char *at, uint64_t *ret) {
    /* One more than each digit's value. */
    static const uint8_t digits[256] = {
        ['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['a'] = 11,
        12,        13, 14, 15, 16, ['A'] = 11, 12, 13, 14, 15, 16,
    };
    uint64_t address = 0;
    for (; digits[(uint8_t)*at]; at++)
        address = address << 4 | (digits[(uint8_t)*at] - 1U);
    *ret = address;
    return at;
}

/* "ADDRESS TYPE NAME", and perhaps "\t[MODULE]". */
static bool parse_line(const char *text, char *line, struct range *ret) {
    uint64_t address;
    char *at = parse_address(line, &address);
    if (at == line || at[0] != ' ' || !at[1] || at[2] != ' ')
        return false;
    char *name = at + 3, *name_end = name + strcspn(name, "\t\r ");
    char *module = *name_end ? strchr(name_end, '[') : NULL;
    if (module)
        *strchrnul(++module, ']') = '\0';
    *name_end = '\0';
    /* ARM marks code and data with "$x" and the like; ".L" labels leak in from modules. */
    if (name[0] == '\0' || name[0] == '$' || (name[0] == '.' && name[1] == 'L'))
        return false;
    *ret = (struct range){
        .address = address,
        .lead_bytes = symbol_kind(at[1], name),
        .name = (uint32_t)(name - text),
        .tag = module ? (uint32_t)(module - text) : 0,
    };
    return true;
}

static uint32_t size_up_to(const char *text, const struct range *symbol, const struct range *next) {
    uint64_t gap = (next ? next->address : UINT64_MAX) - symbol->address;
    const char *module = symbol->tag ? text + symbol->tag : "";
    if (next && streq(module, next->tag ? text + next->tag : "") &&
        gap <= (streq(module, "bpf") ? BPF_PROGRAM_MAX_BYTES : FUNCTION_MAX_BYTES))
        return (uint32_t)gap;
    return (uint32_t)MIN(gap, KERNEL_PAGE_BYTES - symbol->address % KERNEL_PAGE_BYTES);
}

static bool is_better(const char *text, const struct range *a, const struct range *b) {
    if (a->lead_bytes != b->lead_bytes)
        return a->lead_bytes < b->lead_bytes;
    return alias_compare(text + a->name, text + b->name) < 0;
}

/* Gives a size to the best symbol at each address, and puts it last, where a search ends. */
static void settle(const char *text, range_list *symbols) {
    size_t kept = 0;
    bool at_text_end = false;
    for (size_t i = 0; i < symbols->len; i++) {
        struct range symbol = symbols->items[i];
        struct range *next = i + 1 < symbols->len ? &symbols->items[i + 1] : NULL;
        at_text_end |= symbol.lead_bytes == KIND_END_MARKER;
        if (!next || next->address != symbol.address) {
            if (symbol.lead_bytes < KIND_END_MARKER && !at_text_end)
                symbol.size_bytes = size_up_to(text, &symbol, next);
            at_text_end = false;
        } else if (is_better(text, &symbol, next)) {
            symbol = *next;
            *next = symbols->items[i];
            at_text_end |= symbol.lead_bytes == KIND_END_MARKER;
        }
        if (symbol.lead_bytes != KIND_DATA) {
            symbol.lead_bytes = 0;
            symbols->items[kept++] = symbol;
        }
    }
    symbols->len = kept;
}

int image_open_kallsyms(int kallsyms_fd, struct image **ret, struct error *err) {
    AUTO(buffer_free) struct buffer contents = {};
    int r = file_read_fd(kallsyms_fd, KALLSYMS_MAX_BYTES, &contents);
    if (r < 0)
        return error_errno(err, r, "cannot read the kernel's symbols");

    AUTO(vec_free) range_list symbols = {};
    char *text = buffer_text(&contents);
    bool any = false;
    for (char *line = text, *end; line < text + contents.len; line = end + 1) {
        end = strchrnul(line, '\n');
        *end = '\0';
        struct range symbol;
        if (!parse_line(text, line, &symbol))
            continue;
        any = true;
        if (symbol.address)
            vec_push(&symbols, symbol);
    }
    if (!any)
        return error_set(err, ERROR_INVALID,
                         "the list of kernel symbols is empty or not in the form of kallsyms");
    if (symbols.len == 0) {
        error_set(err, ERROR_DENIED,
                  "the kernel hides its addresses: reading them takes CAP_SYSLOG, and "
                  "kernel.kptr_restrict below 2");
        return -EPERM;
    }
    ranges_sort(&symbols);
    settle(text, &symbols);

    struct image *image = image_new();
    image->layout.segment_count = 1;
    image->layout.segments[0].size_bytes = UINT64_MAX;
    image->parts = (struct table_parts){
        .functions = symbols.items,
        .function_count = symbols.len,
        .strings = text,
        .string_bytes = contents.len + 1,
    };
    image->guide = ranges_guide(&symbols);
    image->allocations[0] = TAKE_PTR(symbols.items);
    image->allocations[1] = TAKE_PTR(contents.data);
    *ret = image;
    return 0;
}

int image_build_kernel_table(int kallsyms_fd, struct buffer *out, struct error *err) {
    AUTO(image_unrefp) struct image *image = NULL;
    int r = image_open_kallsyms(kallsyms_fd, &image, err);
    if (!image)
        return r;

    /* Only the names are kept of the text, and each module's just once. */
    struct table_parts parts = image->parts;
    AUTO(vec_free) range_list functions = {};
    AUTO(buffer_free) struct buffer strings = {};
    buffer_put_u8(&strings, 0);
    uint32_t module = 0;
    for (size_t i = 0; i < parts.function_count; i++) {
        struct range *function = vec_push(&functions, parts.functions[i]);
        function->name = (uint32_t)strings.len;
        buffer_put_string(&strings, parts.strings + parts.functions[i].name);
        if (!function->tag)
            continue;
        if (!streq(parts.strings + function->tag, (char *)strings.data + module)) {
            module = (uint32_t)strings.len;
            buffer_put_string(&strings, parts.strings + function->tag);
        }
        function->tag = module;
    }
    parts.functions = functions.items;
    parts.strings = (const char *)strings.data;
    parts.string_bytes = strings.len;
    return table_write(&image->layout, &parts, out, err);
}
