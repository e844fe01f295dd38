#include "runtime/python/lines.h"

#define INSTRUCTION_BYTES 2

/* The kinds of entry since 3.11. Those below the first stay on the line. */
enum {
    ENTRY_SAME_LINE = 10, /* the next two go one and two lines on */
    ENTRY_NO_COLUMNS = 13,
    ENTRY_LONG,
    ENTRY_NO_LINE,
};

#define ENTRY_START 0x80

/* Pairs: how many bytes further a line starts, and how many lines further that is. */
static int64_t line_in_3_9(struct python_lines lines, uint64_t offset_bytes) {
    int64_t line = lines.first_line;
    for (uint64_t start = 0; lines.table.left >= 2;) {
        start += cursor_u8(&lines.table);
        if (start > offset_bytes)
            return line;
        line += (int8_t)cursor_u8(&lines.table);
    }
    return lines.is_whole ? line : 0;
}

/* Pairs: the length of a range, and how many lines further it is, or INT8_MIN if it has none. */
static int64_t line_in_3_10(struct python_lines lines, uint64_t offset_bytes) {
    int64_t line = lines.first_line;
    for (uint64_t end = 0; lines.table.left >= 2;) {
        end += cursor_u8(&lines.table);
        int8_t step = (int8_t)cursor_u8(&lines.table);
        line += step == INT8_MIN ? 0 : step;
        if (end > offset_bytes)
            return step == INT8_MIN ? 0 : line;
    }
    return 0;
}

/* Six bits a byte, lowest first, and a seventh if more follow. The lowest of all is the sign. */
static int64_t take_step(struct cursor *table) {
    uint64_t bits = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; shift < 36 && byte & 0x40; shift += 6) {
        byte = cursor_u8(table);
        bits |= (uint64_t)(byte & 0x3f) << shift;
    }
    return bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
}

/* Only an entry's first byte has the top bit, so its columns need not be decoded. */
static int64_t line_since_3_11(struct python_lines lines, uint64_t offset_bytes) {
    int64_t line = lines.first_line;
    for (uint64_t end = 0; lines.table.left;) {
        uint8_t first = cursor_u8(&lines.table);
        if (!(first & ENTRY_START))
            continue;
        int kind = first >> 3 & 0xf;
        if (kind == ENTRY_NO_COLUMNS || kind == ENTRY_LONG)
            line += take_step(&lines.table);
        else if (kind > ENTRY_SAME_LINE && kind < ENTRY_NO_COLUMNS)
            line += kind - ENTRY_SAME_LINE;
        end += INSTRUCTION_BYTES * (uint64_t)((first & 7) + 1);
        if (end > offset_bytes)
            return kind == ENTRY_NO_LINE || lines.table.failed ? 0 : line;
    }
    return 0;
}

uint32_t python_line_at(struct python_lines lines, uint64_t offset_bytes) {
    int64_t line = lines.minor == 9    ? line_in_3_9(lines, offset_bytes)
                   : lines.minor == 10 ? line_in_3_10(lines, offset_bytes)
                                       : line_since_3_11(lines, offset_bytes);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
