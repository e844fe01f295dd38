/* The hash table. Entries sit in a dense array in the order of their insertion, so an entry's
 * position serves as its id, and vec_foreach() walks a table. All zeroes is an empty one.
 *
 * An entry is a struct whose first member is named `key`. Keys are compared as bytes, so they must
 * have no padding. Adding moves the entries; removing moves the last one into the hole. */
#pragma once

#include "base/vec.h"

/* Open addressing over the ids of entries that live elsewhere. A slot holds 32 bits of the hash
 * above id + 1, so a probe rarely touches an entry that does not match, and growth touches none. */
struct hash_index {
    uint64_t *slots;
    size_t mask;
};

#define TABLE(type)                                                                                \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t len, cap;                                                                           \
        struct hash_index index;                                                                   \
    }

struct table_raw {
    struct vec_raw entries;
    struct hash_index index;
};

static inline uint64_t hash_mix(uint64_t state, uint64_t word) {
    __uint128_t product = (__uint128_t)(state ^ word ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint32_t hash_bytes(const void *data, size_t size_bytes) {
    const char *bytes = data;
    uint64_t state = size_bytes, word;
    for (; size_bytes >= 8; bytes += 8, size_bytes -= 8) {
        memcpy(&word, bytes, 8);
        state = hash_mix(state, word);
    }
    if (size_bytes) {
        word = 0;
        memcpy(&word, bytes, size_bytes);
        state = hash_mix(state, word);
    }
    return (uint32_t)(state ^ state >> 32);
}

static inline size_t hash_slot_id(uint64_t slot) {
    return (uint32_t)slot - 1;
}

static inline uint64_t hash_slot_make(uint32_t hash, size_t id) {
    return (uint64_t)hash << 32 | (id + 1);
}

void hash_index_grow(struct hash_index *index);

/* For a table that will not be looked up or added to again. */
static inline void hash_index_free(struct hash_index *index) {
    free(TAKE(*index, (struct hash_index){}).slots);
}

/* Makes room for one more entry beside `count` present ones. */
static inline void hash_index_reserve(struct hash_index *index, size_t count) {
    if (unlikely(count >= index->mask / 2))
        hash_index_grow(index);
}

#define TABLE_INLINE static inline __attribute__((always_inline))

/* The slot that holds `key`, or the empty one where it belongs. */
TABLE_INLINE uint64_t *table_probe(const struct table_raw *table, const void *key, uint32_t hash,
                                   size_t key_bytes, size_t entry_bytes) {
    for (size_t at = hash;; at++) {
        uint64_t *slot = &table->index.slots[at & table->index.mask];
        if (*slot == 0 || (*slot >> 32 == hash &&
                           memcmp((char *)table->entries.items + hash_slot_id(*slot) * entry_bytes,
                                  key, key_bytes) == 0))
            return slot;
    }
}

TABLE_INLINE void *table_find_raw(const struct table_raw *table, const void *key, size_t key_bytes,
                                  size_t entry_bytes) {
    if (table->entries.len == 0)
        return NULL;
    uint64_t slot = *table_probe(table, key, hash_bytes(key, key_bytes), key_bytes, entry_bytes);
    return slot ? (char *)table->entries.items + hash_slot_id(slot) * entry_bytes : NULL;
}

TABLE_INLINE void *table_put_raw(struct table_raw *table, const void *key, size_t key_bytes,
                                 size_t entry_bytes, bool *ret_added) {
    hash_index_reserve(&table->index, table->entries.len);
    uint32_t hash = hash_bytes(key, key_bytes);
    uint64_t *slot = table_probe(table, key, hash, key_bytes, entry_bytes);
    if (ret_added)
        *ret_added = *slot == 0;
    if (*slot)
        return (char *)table->entries.items + hash_slot_id(*slot) * entry_bytes;
    size_t id = table->entries.len;
    *slot = hash_slot_make(hash, id);
    vec_reserve_raw(&table->entries, id + 1, entry_bytes);
    table->entries.len++;
    void *entry = memset((char *)table->entries.items + id * entry_bytes, 0, entry_bytes);
    return memcpy(entry, key, key_bytes);
}

#define TABLE_PREFETCH_MAX 64

/* A probe misses twice, on its slot and then on its entry. Each loop overlaps one kind of miss. */
TABLE_INLINE void table_prefetch_raw(const struct table_raw *table, const void *keys, size_t stride,
                                     size_t count, size_t key_bytes, size_t entry_bytes) {
    const uint64_t *slots[TABLE_PREFETCH_MAX];
    count = table->entries.len ? MIN(count, TABLE_PREFETCH_MAX) : 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t hash = hash_bytes((const char *)keys + i * stride, key_bytes);
        slots[i] = &table->index.slots[hash & table->index.mask];
        __builtin_prefetch(slots[i]);
    }
    for (size_t i = 0; i < count; i++) {
        size_t id = *slots[i] ? hash_slot_id(*slots[i]) : 0;
        __builtin_prefetch((const char *)table->entries.items + id * entry_bytes, 1);
    }
}

void table_remove_raw(struct table_raw *table, void *entry, size_t key_bytes, size_t entry_bytes);

/* These two take the address of any TABLE. table_free() is also for AUTO(). */
void table_free(void *table);
void table_clear(void *table);

#define TABLE_KEY(table, pointer) (1 ? (pointer) : &(table)->items->key)
#define TABLE_SIZES(table) sizeof(__typeof__((table)->items->key)), vec_item_bytes(table)

/* The entry with the key at `pointer`, or NULL. */
#define table_find(table, pointer)                                                                 \
    ((__typeof__((table)->items))table_find_raw((const struct table_raw *)(table),                 \
                                                TABLE_KEY(table, pointer), TABLE_SIZES(table)))

/* The entry with that key, added zeroed if it was missing. `ret_added` may be NULL. */
#define table_put(table, pointer, ret_added)                                                       \
    ((__typeof__((table)->items))table_put_raw(                                                    \
        (struct table_raw *)(table), TABLE_KEY(table, pointer), TABLE_SIZES(table), ret_added))

/* As table_put(), but yields the entry's id. */
#define table_intern(table, pointer)                                                               \
    ({                                                                                             \
        __auto_type interned_ = table_put(table, pointer, NULL);                                   \
        (uint32_t)(interned_ - (table)->items);                                                    \
    })

/* Fetches the memory that looking up `count` keys, `stride` bytes apart, will need. */
#define table_prefetch(table, pointer, stride, count)                                              \
    table_prefetch_raw((const struct table_raw *)(table), TABLE_KEY(table, pointer), stride,       \
                       count, TABLE_SIZES(table))

#define table_remove(table, entry)                                                                 \
    table_remove_raw((struct table_raw *)(table), entry, TABLE_SIZES(table))

#define table_memory_bytes(table)                                                                  \
    ((table)->cap * vec_item_bytes(table) + (table)->index.mask * sizeof(uint64_t))
