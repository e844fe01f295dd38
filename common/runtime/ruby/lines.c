#include "runtime/ruby/lines.h"

#include <xxhash.h>

/* A larger body has no lines. */
#define MAX_TABLE_BYTES MIB

/* The first words of the code have their ranks written out, 7 bits each. The rest are in blocks,
 * each with its own rank, the ranks of its parts within it, and a bit for each word. */
#define DIRECT_RANKS 54
#define DIRECT_RANKS_PER_WORD 9
#define DIRECT_BYTES 48
#define BLOCK_BITS 512

struct rank_block {
    uint32_t rank;
    uint64_t part_ranks; /* 9 bits for each part but the first */
    uint64_t parts[BLOCK_BITS / 64];
};

static uint64_t field(const uint8_t *body, uint16_t offset, size_t size_bytes) {
    uint64_t value = 0;
    memcpy(&value, body + offset, size_bytes);
    return value;
}

static size_t rank_bytes_for(uint32_t code_words) {
    if (code_words <= DIRECT_RANKS)
        return (code_words + DIRECT_RANKS_PER_WORD - 1) / DIRECT_RANKS_PER_WORD * sizeof(uint64_t);
    size_t blocks = ((size_t)code_words - DIRECT_RANKS + BLOCK_BITS - 1) / BLOCK_BITS;
    return DIRECT_BYTES + blocks * sizeof(struct rank_block);
}

/* How many entries begin at or before a word. */
static uint32_t rank_at(const uint8_t *ranks, uint32_t word) {
    if (word < DIRECT_RANKS)
        return load_u64(ranks, word / DIRECT_RANKS_PER_WORD) >> word % DIRECT_RANKS_PER_WORD * 7 &
               0x7f;
    word -= DIRECT_RANKS;
    struct rank_block block;
    memcpy(&block, ranks + DIRECT_BYTES + word / BLOCK_BITS * sizeof(block), sizeof(block));
    unsigned part = word % BLOCK_BITS / 64;
    return block.rank + (part ? block.part_ranks >> (part - 1) * 9 & 0x1ff : 0) +
           (uint32_t)__builtin_popcountll(block.parts[part] << (63 - word % 64));
}

/* Of the code's size and address, its place in the source and the addresses of its tables. It
 * leaves out the references to objects, which the collector changes. */
static uint64_t hash_body(const struct ruby_layout *layout, const uint8_t *body) {
    return XXH3_64bits_withSeed(body + layout->body.first_line,
                                ruby_body_bytes(layout) - layout->body.first_line,
                                XXH3_64bits(body, layout->body.code + sizeof(uint64_t)));
}

/* They are good if the body is still the same afterwards. */
static bool read_tables(struct runtime_process *process, const struct ruby_description *description,
                        struct ruby_lines *lines, size_t entry_bytes) {
    const struct ruby_layout *layout = ruby_layout(process);
    const uint8_t *body = description->body;
    uint8_t body_now[PROBE_WINDOW_BYTES];
    return runtime_read(process, field(body, layout->body.ranks, 8), lines->tables,
                        lines->rank_bytes) &&
           runtime_read(process, field(body, layout->body.lines, 8),
                        lines->tables + lines->rank_bytes, entry_bytes) &&
           runtime_read(process, description->body_address, body_now, ruby_body_bytes(layout)) &&
           hash_body(layout, body_now) == hash_body(layout, body);
}

/* A copy that failed is all zeroes, and the first word of code always has a rank. */
static bool copy_tables(const struct ruby_description *description, struct ruby_lines *lines,
                        size_t entry_bytes) {
    struct cursor ranks = description->ranks, entries = description->lines;
    if (!entries.left || (lines->rank_bytes && !rank_at(ranks.at, 0)))
        return false;
    cursor_read(&ranks, lines->tables, lines->rank_bytes);
    cursor_read(&entries, lines->tables + lines->rank_bytes, entry_bytes);
    return !ranks.failed && !entries.failed;
}

const struct ruby_lines *ruby_lines_of(struct runtime_process *process,
                                       const struct ruby_description *description,
                                       uint64_t names_hash) {
    const struct ruby_layout *layout = ruby_layout(process);
    const uint8_t *body = description->body;
    struct runtime_key key = {{0, description->body_address, hash_body(layout, body), names_hash}};
    struct ruby_lines *lines = runtime_cache_find(process, key);
    if (lines && (lines->count || !description->lines.left))
        return lines;

    uint32_t code_words = (uint32_t)field(body, layout->body.code_words, 4);
    uint32_t count = (uint32_t)field(body, layout->body.line_count, 4);
    size_t rank_bytes = count > 1 ? rank_bytes_for(code_words) : 0;
    size_t entry_bytes = (size_t)count * layout->line_bytes;
    bool fits = rank_bytes + entry_bytes <= MAX_TABLE_BYTES;
    lines = runtime_cache_add(process, key, sizeof(*lines) + (fits ? rank_bytes + entry_bytes : 0));
    if (!lines)
        return NULL;
    int32_t first_line =
        (int32_t)field(body, layout->body.first_line, 4) >> layout->body.first_line_shift;
    lines->code = field(body, layout->body.code, 8);
    lines->code_words = code_words;
    lines->first_line = (uint32_t)MAX(first_line, 0);
    lines->rank_bytes = rank_bytes;
    if (fits && (copy_tables(description, lines, entry_bytes) ||
                 read_tables(process, description, lines, entry_bytes)))
        lines->count = count;
    return lines;
}

bool ruby_lines_cover(const struct ruby_lines *lines, uint64_t pc) {
    return lines->code_words && pc - lines->code <= lines->code_words * sizeof(uint64_t);
}

uint32_t ruby_line_at(const struct ruby_lines *lines, const struct ruby_layout *layout,
                      uint64_t pc) {
    uint32_t word = (uint32_t)((pc - lines->code) / sizeof(uint64_t));
    uint32_t rank = lines->count > 1 ? rank_at(lines->tables, word ? word - 1 : 0) : 1;
    if (rank == 0 || rank > lines->count)
        return 0;
    int32_t line;
    memcpy(&line, lines->tables + lines->rank_bytes + (size_t)(rank - 1) * layout->line_bytes,
           sizeof(line));
    return (uint32_t)MAX(line, 0);
}
