/* The input is a Go program's memory, and then words to write into it between readings. Its bytes
 * are also taken as a reader's reply, which the daemon trusts no more. */
#include "../unit/go_process.h"
#include "base/table.h"
#include "fuzz.h"

#define MAX_READINGS 8

struct ledger {
    TABLE(struct {
        uint64_t key; /* the block */
        uint64_t bytes;
    }) blocks;
    uint64_t last_block;
};

static void check_changes(struct ledger *ledger, struct cursor changes) {
    for (struct go_change change; go_change_take(&changes, &change);) {
        __auto_type block = table_put(&ledger->blocks, &change.block, NULL);
        if (change.is_take) {
            require(change.block > TAKE(ledger->last_block, change.block), "a number is reused");
            block->bytes = change.bytes;
            continue;
        }
        require(change.bytes <= block->bytes, "more is released than was taken");
        block->bytes -= change.bytes;
        require(change.is_last == !block->bytes, "a block's end is not told");
    }
    require(!changes.failed, "the daemon would refuse what the decoder wrote");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct cursor input = cursor_over(data, size_bytes), reply = input;
    for (struct go_change change; go_change_take(&reply, &change);)
        touch(change.frames, change.frame_count * sizeof(*change.frames));

    struct cursor start = cursor_split(&input, cursor_u16(&input));
    AUTO(buffer_free) struct buffer memory = {}, changes = {};
    buffer_put(&memory, start.at, start.left);
    AUTO(go_profile_free) struct go_profile profile = go_process_profile(&memory, 1);
    struct ledger ledger = {};
    for (size_t i = 0; i < MAX_READINGS && !input.failed; i++) {
        changes.len = 0;
        enum go_state state = go_profile_read(&profile, &changes);
        check_changes(&ledger, cursor_over(changes.data, changes.len));
        if (state == GO_CUT) /* a list that loops takes a tenth of a second to reach the limit */
            break;
        size_t at = cursor_u8(&input) * sizeof(uint64_t);
        uint64_t word = cursor_varint(&input);
        if (at + sizeof(word) <= memory.len)
            memcpy(memory.data + at, &word, sizeof(word));
    }
    table_free(&ledger.blocks);
    return 0;
}
