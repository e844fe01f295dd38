/* An ELF file and its debug file, as the readers in this folder share them. For this folder only.
 *
 * Files are read with pread(2), never mapped, so one that shrinks gives an error and not SIGBUS. */
#pragma once

#include <pthread.h>

#include "base/intern.h"
#include "elf/contents.h"
#include "elf/sections.h"
#include "elf/zip.h"

enum {
    ELF_MAIN,
    ELF_DEBUG,
    ELF_MINI_DEBUG,
    ELF_SOURCES
};

#define STUB_MAX_WORDS 3

/* The tag of a span: where the rules for its addresses come from. */
enum span_source {
    SPAN_EH_FRAME,
    SPAN_DEBUG_FRAME,
    SPAN_STUB, /* plus the number of words that it has pushed, up to STUB_MAX_WORDS */
    SPAN_ROOT = SPAN_STUB + STUB_MAX_WORDS + 1,
    SPAN_GAP, /* derived from the machine code; the span's name is the index of its gap */
    SPAN_GO,  /* plus the position of the function's record */
};

/* The tag of a symbol is the sum of its faults. The lowest names an address. */
enum {
    SYMBOL_WEAK = 1,
    SYMBOL_LOCAL = 2,
    SYMBOL_VERSIONED = 4,
    SYMBOL_DESCRIBED = 8, /* known only from debug information */
    SYMBOL_SIZELESS = 16, /* its size is only the distance to the end of its section */
    SYMBOL_SPARSE = 32,   /* sizeless, and from a list that leaves out local functions */
};

struct go_table {
    struct cursor names, programs, functions;
    size_t flag_position; /* within a function's record */
    uint32_t instruction_bytes;
};

/* A run of addresses that have one rule. */
struct known_row {
    uint64_t from, end;
    const struct cfi_op *cfi;
};

/* Those of one span that have been asked for, in order. */
typedef VEC(struct known_row) known_rows;

/* libdw is not thread-safe, so a handle is used only under a lock. The spans are dealt among
 * several handles, so that threads seldom wait for each other. */
#define CFI_SHARDS 16

struct cfi_shard {
    pthread_mutex_t lock;
    Dwarf_CFI *eh_frame;
    struct strings cfi_rows;
};

/* Any of these may be missing. */
struct dynamic {
    Elf_Data *entries, *symbols;
    struct cursor strings;
};

struct elf_file {
    const struct layout *layout;
    GElf_Ehdr header;
    uint32_t code_segment_count;
    bool has_interpreter;
    int fds[2];     /* by source; closed by loading */
    char *contents; /* of an archive's member, which has no descriptor */
    int64_t size_bytes, modified_ns;
    Elf *sources[ELF_SOURCES];

    /* Written once, under the lock, and read without it after `loaded`. */
    atomic_bool loaded;
    bool changed; /* since it was opened; nothing is then believed */
    struct dynamic dynamic;
    struct unpacked unpacked;
    struct buffer mini_debug;
    VEC(const char *) names; /* what a range's name indexes */
    struct arena made_names;
    range_list functions; /* symbols in any order at first; in the end, sorted and disjoint */
    range_list resolvers; /* the symbols of indirect functions */
    range_list spans;     /* sorted, disjoint and nameless */
    struct range_guide function_guide, span_guide;
    struct go_table go;
    struct code_gaps *gaps;

    Elf *whole; /* the main file again, if it has no section for `eh_frame` */
    Dwarf *dwarf;
    Dwarf_CFI *debug_frame; /* used under the first shard's lock */

    pthread_mutex_t lock;
    struct cfi_shard shards[CFI_SHARDS];
    known_rows *rows; /* by span, each under its shard's lock */
};

static inline struct cfi_shard *shard_of(struct elf_file *file, const struct range *span) {
    return &file->shards[span->tag == SPAN_DEBUG_FRAME ? 0
                                                       : hash_mix(0, span->address) % CFI_SHARDS];
}

/* A rule being put together. With a count of 0 it stands for no rule. */
struct cfi {
    size_t count;
    struct cfi_op ops[CFI_MAX_OPS];
};

static inline size_t cfi_bytes(const struct cfi *cfi) {
    return cfi->count * sizeof(struct cfi_op);
}

/* elf_file.c. `layout` is filled in, and must outlive the file. */
int elf_file_open(int elf_fd, int debug_fd, struct layout *layout, struct elf_file **ret,
                  struct error *err);
int elf_file_open_member(int zip_fd, const struct zip_member *member, struct layout *layout,
                         struct elf_file **ret);
void elf_file_free(struct elf_file *file);
DEFINE_AUTO(struct elf_file *, elf_file_free)
void elf_file_load(struct elf_file *file);
const struct range *elf_file_find_function(struct elf_file *file, uint64_t address);
const struct cfi_op *elf_file_find_cfi(struct elf_file *file, uint64_t address);

struct build_id elf_read_build_id(Elf *elf);
struct debug_link elf_read_link(Elf *elf);

/* Whether all of a range, which must not be empty, lies in one executable segment. */
bool elf_file_holds_code(const struct elf_file *file, uint64_t address, uint64_t size_bytes);

/* As file_read_at(), from the main file, wherever that is. */
int elf_file_read(const struct elf_file *file, void *data, size_t size_bytes, uint64_t offset);

/* The main file with all of its bytes in memory, on a handle that lasts as long; or NULL. */
Elf *elf_file_whole(struct elf_file *file);

/* dynamic.c. These need no section headers. What is read is cut at the end of its segment, is NULL
 * or empty on failure, and lasts as long as the file. Nothing can be read after loading. */
Elf_Data *elf_file_data_at(const struct elf_file *file, uint64_t address, uint64_t size_bytes,
                           Elf_Type type);
struct cursor elf_file_bytes_at(const struct elf_file *file, uint64_t address, uint64_t size_bytes);
bool elf_file_segment(const struct elf_file *file, GElf_Word type, GElf_Phdr *ret);
void dynamic_read(struct elf_file *file);
/* 0 and "" for what is missing. */
uint64_t dynamic_value(const struct elf_file *file, GElf_Sxword tag);
const char *dynamic_string(const struct elf_file *file, uint64_t position);
/* The table whose address is the value of `tag`. */
Elf_Data *dynamic_table(const struct elf_file *file, GElf_Sxword tag, uint64_t size_bytes,
                        Elf_Type type);

/* symbols.c. `name` may be NULL, and must live as long as the file. */
void symbols_add(struct elf_file *file, const char *name, uint64_t address, uint64_t size_bytes,
                 uint32_t faults);
void symbols_read(struct elf_file *file);
/* Turns the chosen symbols and the spans into functions. */
void symbols_finish(struct elf_file *file);

/* aliases.c. Sorts symbols, and leaves one at each address. */
void symbols_choose(struct elf_file *file, range_list *symbols);
/* Adds the symbols of folded functions that the linker dropped. */
void aliases_read_dropped(struct elf_file *file);

/* These add symbols, and spans to `spans`. Go's are in order. */
void plt_read(struct elf_file *file, range_list *spans);
void go_read(struct elf_file *file, range_list *spans);

/* frames.c. Lays the spans of the call-frame information under those that the file has. */
void frames_read(struct elf_file *file);

/* stubs.c. Adds spans for start-up code that has no call-frame information. */
void stubs_read(const struct elf_file *file, range_list *spans);

/* Lays spans over the code that has none yet, whose rules are derived from its instructions. */
void gaps_read(struct elf_file *file);
void gaps_free(struct code_gaps *gaps);
uint64_t gaps_read_cfi(struct elf_file *file, const struct range *span, uint64_t address,
                       struct cfi *cfi);

/* cfi_read.c. The rule at `address`, which is in `span`. Returns the address where it ends. */
uint64_t cfi_read(struct elf_file *file, const struct range *span, uint64_t address,
                  struct cfi *ret);
void cfi_add(struct cfi *cfi, enum cfi_code code, unsigned reg, int64_t value);
uint64_t go_read_cfi(const struct elf_file *file, const struct range *span, uint64_t address,
                     struct cfi *cfi);
