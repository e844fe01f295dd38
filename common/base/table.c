#include "base/table.h"

void hash_index_grow(struct hash_index *index) {
    size_t old_count = index->slots ? index->mask + 1 : 0;
    size_t count = MAX(old_count * 2, 16);
    /* Not calloc(): probing reads a page before it writes it, which would fault it in twice. */
    uint64_t *slots = xreallocarray(NULL, count, sizeof(*slots));
    explicit_bzero(slots, count * sizeof(*slots));
    for (size_t i = 0; i < old_count; i++) {
        if (index->slots[i] == 0)
            continue;
        size_t at = index->slots[i] >> 32;
        while (slots[at & (count - 1)])
            at++;
        slots[at & (count - 1)] = index->slots[i];
    }
    free(index->slots);
    *index = (struct hash_index){.slots = slots, .mask = count - 1};
}

/* Empties a slot, and pulls back each later one that the hole would cut off from its home. */
static void vacate(struct hash_index *index, size_t hole) {
    for (size_t at = (hole + 1) & index->mask; index->slots[at]; at = (at + 1) & index->mask) {
        size_t home = index->slots[at] >> 32;
        if (((at - home) & index->mask) >= ((at - hole) & index->mask)) {
            index->slots[hole] = index->slots[at];
            hole = at;
        }
    }
    index->slots[hole] = 0;
}

void table_remove_raw(struct table_raw *table, void *entry, size_t key_bytes, size_t entry_bytes) {
    uint64_t *slot =
        table_probe(table, entry, hash_bytes(entry, key_bytes), key_bytes, entry_bytes);
    size_t id = hash_slot_id(*slot);
    vacate(&table->index, (size_t)(slot - table->index.slots));

    void *last = (char *)table->entries.items + --table->entries.len * entry_bytes;
    if (last == entry)
        return;
    uint32_t hash = hash_bytes(last, key_bytes);
    *table_probe(table, last, hash, key_bytes, entry_bytes) = hash_slot_make(hash, id);
    memcpy(entry, last, entry_bytes);
}

void table_free(void *table) {
    struct table_raw *raw = table;
    free(raw->entries.items);
    free(raw->index.slots);
    *raw = (struct table_raw){};
}

void table_clear(void *table) {
    struct table_raw *raw = table;
    if (raw->entries.len)
        memset(raw->index.slots, 0, (raw->index.mask + 1) * sizeof(uint64_t));
    raw->entries.len = 0;
}
