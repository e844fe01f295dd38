#include "elf/elf_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

#define NOTES_MAX_BYTES MIB

bool elf_file_holds_code(const struct elf_file *file, uint64_t address, uint64_t size_bytes) {
    for (uint32_t i = 0; i < file->code_segment_count; i++) {
        const struct load_segment *segment = &file->layout->segments[i];
        uint64_t within = address - segment->address;
        if (within < segment->size_bytes && size_bytes <= segment->size_bytes - within)
            return size_bytes > 0 && size_bytes <= UINT32_MAX;
    }
    return false;
}

static bool find_build_id(Elf_Data *notes, struct build_id *ret) {
    GElf_Nhdr note;
    size_t name, value;
    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value));) {
        const char *bytes = notes->d_buf;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
            memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0) {
            ret->size_bytes = MIN(note.n_descsz, BUILD_ID_MAX_BYTES);
            memcpy(ret->bytes, bytes + value, ret->size_bytes);
            return true;
        }
    }
    return false;
}

/* Sections come first, because a debug file's program headers describe another file's offsets. */
struct build_id elf_read_build_id(Elf *elf) {
    struct build_id id = {};
    GElf_Shdr section;
    if (find_build_id(section_data(section_find(elf, ".note.gnu.build-id", &section)), &id))
        return id;
    GElf_Phdr segment;
    for (int i = 0; i < IMAGE_MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_NOTE && segment.p_filesz <= NOTES_MAX_BYTES &&
            find_build_id(elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz,
                                               segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR),
                          &id))
            break;
    return id;
}

/* A name, padding, and a CRC in the file's byte order. */
struct debug_link elf_read_link(Elf *elf) {
    GElf_Shdr header;
    struct cursor in = section_cursor(section_find(elf, ".gnu_debuglink", &header));
    const char *name = cursor_string(&in), *ident = elf_getident(elf, NULL);
    size_t size_bytes = strlen(name) + 1;
    cursor_take(&in, -size_bytes % sizeof(uint32_t));
    struct debug_link link = {cursor_u32(&in)};
    if (in.failed || !ident || size_bytes > sizeof(link.name))
        return (struct debug_link){};
    if (ident[EI_DATA] == ELFDATA2MSB)
        link.crc = __builtin_bswap32(link.crc);
    memcpy(link.name, name, size_bytes);
    return link;
}

static void read_segments(struct elf_file *file, struct layout *layout, bool executable) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->sources[ELF_MAIN], i, &segment); i++) {
        file->has_interpreter |= segment.p_type == PT_INTERP;
        if (segment.p_type == PT_LOAD && !!(segment.p_flags & PF_X) == executable &&
            segment.p_filesz < UINT64_MAX - segment.p_vaddr &&
            layout->segment_count < IMAGE_MAX_SEGMENTS)
            layout->segments[layout->segment_count++] =
                (struct load_segment){segment.p_offset, segment.p_vaddr, segment.p_filesz};
    }
}

static int open_source(struct elf_file *file, int source, int fd) {
    file->fds[source] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (file->fds[source] < 0)
        return -errno;
    file->sources[source] = elf_begin(file->fds[source], ELF_C_READ, NULL);
    return 0;
}

static int64_t modified_ns(const struct stat *status) {
    return (int64_t)((uint64_t)status->st_mtim.tv_sec * NS_PER_SEC +
                     (uint64_t)status->st_mtim.tv_nsec);
}

static int refuse(struct error *err, const char *why) {
    error_set(err, ERROR_FAILED, "%s", why);
    return -ENOEXEC;
}

static struct elf_file *file_new(struct layout *layout) {
    elf_version(EV_CURRENT);
    struct elf_file *file = xnew(struct elf_file, 1);
    *file = (struct elf_file){.layout = layout, .fds = {-1, -1}, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < CFI_SHARDS; i++)
        pthread_mutex_init(&file->shards[i].lock, NULL);
    return file;
}

static int read_headers(struct elf_file *file, struct layout *layout, struct error *err) {
    if (!gelf_getehdr(file->sources[ELF_MAIN], &file->header))
        return refuse(err, "it is not an ELF file");

    read_segments(file, layout, true);
    file->code_segment_count = layout->segment_count;
    read_segments(file, layout, false);
    if (layout->segment_count == 0)
        return error_set(err, ERROR_FAILED, "it is an ELF file with nothing to load");
    layout->build_id = elf_read_build_id(file->sources[ELF_MAIN]);
    layout->link = elf_read_link(file->sources[ELF_MAIN]);
    return 0;
}

int elf_file_open_member(int zip_fd, const struct zip_member *member, struct layout *layout,
                         struct elf_file **ret) {
    if (member->size_bytes > SECTION_MAX_BYTES)
        return -EFBIG;
    AUTO(elf_file_freep) struct elf_file *file = file_new(layout);
    file->size_bytes = (int64_t)member->size_bytes;
    file->contents = xmalloc(member->size_bytes + 1);
    int r = file_read_at(zip_fd, file->contents, member->size_bytes, member->offset);
    if (r < 0)
        return r;
    file->sources[ELF_MAIN] = elf_memory(file->contents, member->size_bytes);
    r = read_headers(file, layout, NULL);
    if (r >= 0)
        *ret = TAKE_PTR(file);
    return r;
}

int elf_file_open(int elf_fd, int debug_fd, struct layout *layout, struct elf_file **ret,
                  struct error *err) {
    AUTO(elf_file_freep) struct elf_file *file = file_new(layout);
    struct stat status;
    if (fstat(elf_fd, &status) < 0)
        return error_errno(err, errno, "cannot read the file");
    if (!S_ISREG(status.st_mode))
        return refuse(err, "it is not a regular file");
    file->size_bytes = status.st_size;
    file->modified_ns = modified_ns(&status);

    int r = open_source(file, ELF_MAIN, elf_fd);
    if (r == 0 && debug_fd >= 0)
        r = open_source(file, ELF_DEBUG, debug_fd);
    if (r < 0)
        return error_errno(err, r, "cannot read the file");
    r = read_headers(file, layout, err);
    if (r < 0)
        return r;

    if (file->sources[ELF_DEBUG]) {
        struct build_id debug_id = elf_read_build_id(file->sources[ELF_DEBUG]);
        if (memcmp(&debug_id, &layout->build_id, sizeof(debug_id)) != 0)
            elf_end(TAKE_PTR(file->sources[ELF_DEBUG]));
    }
    layout->has_debug_symbols = file->sources[ELF_DEBUG];
    *ret = TAKE_PTR(file);
    return 0;
}

int elf_file_read(const struct elf_file *file, void *data, size_t size_bytes, uint64_t offset) {
    if (!file->contents)
        return file_read_at(file->fds[ELF_MAIN], data, size_bytes, offset);
    struct cursor in = cursor_over(file->contents, (size_t)file->size_bytes);
    cursor_take(&in, offset);
    cursor_read(&in, data, size_bytes);
    return in.failed ? -ENODATA : 0;
}

/* libelf loses what it has read from a file when it then reads all of it, so this takes a handle of
 * its own. */
Elf *elf_file_whole(struct elf_file *file) {
    if (file->contents)
        return file->sources[ELF_MAIN];
    if (!file->whole && (uint64_t)file->size_bytes <= SECTION_MAX_BYTES)
        file->whole = elf_begin(file->fds[ELF_MAIN], ELF_C_READ, NULL);
    return elf_rawfile(file->whole, NULL) ? file->whole : NULL;
}

static void close_descriptors(struct elf_file *file) {
    for (size_t i = 0; i < ARRAY_LEN(file->fds); i++) {
        elf_cntl(file->sources[i], ELF_C_FDDONE);
        closep(&file->fds[i]);
        file->fds[i] = -1;
    }
}

void elf_file_free(struct elf_file *file) {
    close_descriptors(file);
    for (struct cfi_shard *shard = file->shards; shard < file->shards + CFI_SHARDS; shard++) {
        if (shard->eh_frame)
            dwarf_cfi_end(shard->eh_frame);
        strings_free(&shard->cfi_rows);
        pthread_mutex_destroy(&shard->lock);
    }
    dwarf_end(file->dwarf);
    elf_end(file->whole);
    for (size_t i = 0; i < ELF_SOURCES; i++)
        elf_end(file->sources[i]);
    free(file->contents);
    unpacked_free(&file->unpacked);
    gaps_free(file->gaps);
    buffer_free(&file->mini_debug);
    vec_free(&file->names);
    arena_free(&file->made_names);
    vec_free(&file->functions);
    vec_free(&file->resolvers);
    for (size_t i = 0; file->rows && i < file->spans.len; i++)
        free(file->rows[i].items);
    free(file->rows);
    vec_free(&file->spans);
    vec_free(&file->function_guide.before);
    vec_free(&file->span_guide.before);
    pthread_mutex_destroy(&file->lock);
    free(file);
}

/* Each source of spans fills only the gaps that those before it leave. */
static void read_contents(struct elf_file *file) {
    vec_push(&file->names, NULL);
    dynamic_read(file);
    symbols_read(file);
    go_read(file, &file->spans);
    frames_read(file);
    AUTO(vec_free) range_list stub_spans = {};
    plt_read(file, &stub_spans);
    symbols_choose(file, &file->functions);
    symbols_finish(file);
    stubs_read(file, &stub_spans);
    ranges_sort(&stub_spans);
    ranges_flatten(&stub_spans);
    ranges_underlay(&file->spans, &stub_spans);
    gaps_read(file);

    struct stat status;
    file->changed = !file->contents && (fstat(file->fds[ELF_MAIN], &status) < 0 ||
                                        status.st_size != file->size_bytes ||
                                        modified_ns(&status) != file->modified_ns);
    if (file->changed)
        file->functions.len = file->spans.len = 0;
    file->function_guide = ranges_guide(&file->functions);
    file->span_guide = ranges_guide(&file->spans);
    file->rows = xnew(known_rows, file->spans.len);
    close_descriptors(file);
}

void elf_file_load(struct elf_file *file) {
    /* Acquire pairs with the release below, and so sees all that was loaded. */
    if (likely(atomic_load_explicit(&file->loaded, memory_order_acquire)))
        return;
    pthread_mutex_lock(&file->lock);
    if (!atomic_load_explicit(&file->loaded, memory_order_relaxed)) {
        read_contents(file);
        atomic_store_explicit(&file->loaded, true, memory_order_release);
    }
    pthread_mutex_unlock(&file->lock);
}

const struct range *elf_file_find_function(struct elf_file *file, uint64_t address) {
    elf_file_load(file);
    return ranges_find_guided(&file->function_guide, file->functions.items, file->functions.len,
                              address);
}

/* libdw runs a function's program from its start for each address, so the list is the shorter way
 * however long it is. */
static const struct cfi_op *find_in_shard(struct elf_file *file, struct cfi_shard *shard,
                                          const struct range *span, uint64_t address) {
    known_rows *rows = &file->rows[span - file->spans.items];
    size_t at = 0;
    while (at < rows->len && rows->items[at].end <= address)
        at++;
    if (at < rows->len && rows->items[at].from <= address)
        return rows->items[at].cfi;

    struct cfi cfi;
    uint64_t end = cfi_read(file, span, address, &cfi);
    if (at == rows->len || rows->items[at].end != end) {
        vec_push(rows, {});
        memmove(rows->items + at + 1, rows->items + at,
                (rows->len - 1 - at) * vec_item_bytes(rows));
    }
    struct known_row *row = &rows->items[at];
    row->end = end;
    row->from = address;
    row->cfi = NULL;
    if (cfi.count) {
        uint32_t id = strings_intern_bytes(&shard->cfi_rows, cfi.ops, cfi_bytes(&cfi));
        row->cfi = (const void *)strings_text(&shard->cfi_rows, id);
    }
    return row->cfi;
}

const struct cfi_op *elf_file_find_cfi(struct elf_file *file, uint64_t address) {
    elf_file_load(file);
    const struct range *span =
        ranges_find_guided(&file->span_guide, file->spans.items, file->spans.len, address);
    if (!span)
        return NULL;
    struct cfi_shard *shard = shard_of(file, span);
    pthread_mutex_lock(&shard->lock);
    const struct cfi_op *found = find_in_shard(file, shard, span, address);
    pthread_mutex_unlock(&shard->lock);
    return found;
}
