#include <xxhash.h>

#include "runtime/runtime_store.h"

#define PAGE_BYTES 4096

static bool read_within_budget(struct runtime_process *process,
                               bool (*read)(void *, uint64_t, void *, size_t), uint64_t address,
                               void *out, size_t size_bytes) {
    process->read_bytes += size_bytes;
    if (size_bytes == 0 ||
        (++process->reads <= RUNTIME_MAX_READS && process->read_bytes <= RUNTIME_MAX_READ_BYTES &&
         address >= PAGE_BYTES && address <= INT64_MAX - size_bytes &&
         read(process->context, address, out, size_bytes)))
        return true;
    memset(out, 0, size_bytes);
    return false;
}

bool runtime_read(struct runtime_process *process, uint64_t address, void *out, size_t size_bytes) {
    return read_within_budget(process, process->access->read_memory, address, out, size_bytes);
}

bool runtime_read_file(struct runtime_process *process, uint64_t address, void *out,
                       size_t size_bytes) {
    return read_within_budget(process, process->access->read_file, address, out, size_bytes);
}

/* The page after its end may not be mapped. */
bool runtime_read_text(struct runtime_process *process, uint64_t address, char *out,
                       size_t room_bytes) {
    for (size_t done = 0, size_bytes; done < room_bytes - 1; done += size_bytes) {
        size_bytes = MIN(room_bytes - 1 - done, PAGE_BYTES - (address + done) % PAGE_BYTES);
        if (!runtime_read(process, address + done, out + done, size_bytes))
            return false;
        if (memchr(out + done, '\0', size_bytes))
            return true;
    }
    out[room_bytes - 1] = '\0';
    return true;
}

struct runtime_function *runtime_function(struct runtime_process *process, const char *name,
                                          const char *file, uint32_t first_line) {
    struct runtime_store *store = process->store;
    size_t name_bytes = strnlen(name, RUNTIME_NAME_BYTES);
    size_t file_bytes = strnlen(file, RUNTIME_PATH_BYTES);
    uint64_t seed = hash_mix(process->ops->language, first_line);
    XXH128_hash_t hash =
        XXH3_128bits_withSeed(name, name_bytes, XXH3_64bits_withSeed(file, file_bytes, seed));
    uint64_t key[2] = {hash.low64, hash.high64};
    __auto_type entry = table_put(&store->functions, &key, NULL);
    if (!entry->function) {
        entry->function = arena_alloc(&store->arena, sizeof(*entry->function));
        *entry->function =
            (struct runtime_function){arena_copy_text(&store->arena, name, name_bytes),
                                      arena_copy_text(&store->arena, file, file_bytes), first_line};
    }
    return entry->function;
}

void *runtime_cache_find(struct runtime_process *process, struct runtime_key key) {
    struct cache_key whole = {process->serial, key};
    __auto_type entry = table_find(&process->store->cache, &whole);
    return entry ? entry->data : NULL;
}

void *runtime_cache_add(struct runtime_process *process, struct runtime_key key,
                        size_t size_bytes) {
    struct runtime_store *store = process->store;
    if (size_bytes > RUNTIME_MAX_CACHED_BYTES ||
        store->arena.total_bytes + store->cached_bytes > 2 * STORE_MAX_BYTES)
        return NULL;
    struct cache_key whole = {process->serial, key};
    struct arena *arena = &table_put(&store->arenas, &process->serial, NULL)->arena;
    size_t before_bytes = arena->total_bytes;
    void *data = memset(arena_alloc(arena, size_bytes), 0, size_bytes);
    store->cached_bytes += arena->total_bytes - before_bytes;
    return table_put(&store->cache, &whole, NULL)->data = data;
}

bool runtime_store_is_full(const struct runtime_store *store) {
    return store->functions.len > STORE_MAX_FUNCTIONS ||
           store->arena.total_bytes + store->cached_bytes + table_memory_bytes(&store->cache) >
               STORE_MAX_BYTES;
}

void runtime_store_forget(struct runtime_store *store, uint64_t serial) {
    __auto_type own = table_find(&store->arenas, &serial);
    if (!own)
        return;
    for (size_t i = store->cache.len; i-- > 0;)
        if (store->cache.items[i].key.serial == serial)
            table_remove(&store->cache, &store->cache.items[i]);
    store->cached_bytes -= own->arena.total_bytes;
    arena_free(&own->arena);
    table_remove(&store->arenas, own);
}

void runtime_store_free(struct runtime_store *store) {
    vec_foreach(own, &store->arenas)
        arena_free(&own->arena);
    table_free(&store->arenas);
    arena_free(&store->arena);
    table_free(&store->functions);
    table_free(&store->cache);
    *store = (struct runtime_store){};
}

bool runtime_stack_word(const struct runtime_sample *sample, uint64_t address, uint64_t *ret) {
    struct cursor cursor = sample->stack;
    cursor_take(&cursor, address - sample->stack_address);
    *ret = cursor_u64(&cursor);
    return !cursor.failed;
}
