/* The growable array. All zeroes is an empty one. Growing moves the items, so pointers to them last
 * only until the next addition. The macros evaluate the vector more than once. */
#pragma once

#include "base/cleanup.h"
#include "base/memory.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t len, cap;                                                                           \
    }

struct vec_raw {
    void *items;
    size_t len, cap;
};

static inline void vec_reserve_raw(struct vec_raw *vec, size_t count, size_t item_bytes) {
    if (likely(count <= vec->cap))
        return;
    vec->cap = MAX(count, MAX(vec->cap * 2, 4));
    vec->items = xreallocarray(vec->items, vec->cap, item_bytes);
}

static inline void vec_resize_raw(struct vec_raw *vec, size_t count, size_t item_bytes) {
    vec_reserve_raw(vec, count, item_bytes);
    if (count > vec->len)
        memset((char *)vec->items + vec->len * item_bytes, 0, (count - vec->len) * item_bytes);
    vec->len = count;
}

/* Takes the address of any VEC, and leaves it empty. Also for AUTO(vec_free). */
static inline void vec_free(void *vec) {
    struct vec_raw *raw = vec;
    free(raw->items);
    *raw = (struct vec_raw){};
}

#define vec_item_bytes(vec) sizeof(__typeof__(*(vec)->items))
#define vec_reserve(vec, count) vec_reserve_raw((struct vec_raw *)(vec), count, vec_item_bytes(vec))

/* Sets the length; new items are zeroed. */
#define vec_resize(vec, count) vec_resize_raw((struct vec_raw *)(vec), count, vec_item_bytes(vec))

/* Appends a value, which may be a compound literal, and yields a pointer to the copy. */
#define vec_push(vec, ...)                                                                         \
    ({                                                                                             \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                           \
        vec_reserve(vec, (vec)->len + 1);                                                          \
        (vec)->items[(vec)->len] = pushed_;                                                        \
        &(vec)->items[(vec)->len++];                                                               \
    })

/* Takes out every item that equals `value`, and keeps the order of the rest. */
#define vec_remove(vec, value)                                                                     \
    ({                                                                                             \
        __typeof__(*(vec)->items) removed_ = (value);                                              \
        size_t kept_ = 0;                                                                          \
        for (size_t at_ = 0; at_ < (vec)->len; at_++)                                              \
            if ((vec)->items[at_] != removed_)                                                     \
                (vec)->items[kept_++] = (vec)->items[at_];                                         \
        (vec)->len = kept_;                                                                        \
    })

#define vec_last(vec) (&(vec)->items[(vec)->len - 1])

/* Declares `item`, a pointer to each item in turn. */
#define vec_foreach(item, vec)                                                                     \
    for (__typeof__(*(vec)->items) *(item) = (vec)->items;                                         \
         (item) && (item) < (vec)->items + (vec)->len; (item)++)

/* `compare` is as for qsort_r(3). */
#define vec_sort(vec, compare, context)                                                            \
    ((vec)->len > 1 ? qsort_r((vec)->items, (vec)->len, vec_item_bytes(vec), compare, context)     \
                    : (void)0)

/* For vec_sort: numbers in ascending order. */
static inline int vec_compare_u64(const void *a, const void *b, void *context) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline int vec_compare_i64(const void *a, const void *b, void *context) {
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}
