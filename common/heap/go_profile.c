#include "heap/go_profile.h"

#include <math.h>

/* A bucket is six words: two links, its type, a hash, the size of its objects, and the depth of its
 * stack. The stack follows, and then the published counts of allocations and frees. */
#define BUCKET_HEAD_BYTES 48
#define MEMORY_BUCKET 1

/* No release of Go cuts a stack that is shorter than this, unless it is told to. */
#define LEAST_CUT_FRAMES 32

/* Once a bucket has this many blocks, it gets another only when it has grown by one part in this
 * many. So a leak that lasts for months has a few thousand. */
#define FINE_BLOCKS 256

enum {
    CHANGE_IS_TAKE = 1 << 0,
    CHANGE_IS_LAST = 1 << 1,
    CHANGE_IS_INITIAL = 1 << 2,
    CHANGE_IS_WHOLE = 1 << 3,
};

struct go_block {
    uint64_t id, bytes;
};

struct go_bucket {
    uint64_t address, object_bytes, depth;
    uint64_t held_bytes; /* the sum of its blocks */
    VEC(struct go_block) blocks;
};

static bool read_word(const struct go_profile *profile, uint64_t address, uint64_t *ret) {
    return profile->read(profile->context, address, ret, sizeof(*ret));
}

/* The runtime adds at the head, and never takes a bucket away. */
static enum go_state find_new_buckets(struct go_profile *profile) {
    uint64_t head;
    if (!read_word(profile, profile->buckets_address, &head))
        return GO_UNREADABLE;
    size_t before = profile->buckets.len;
    for (uint64_t address = head; address && address != profile->head && !profile->is_cut;) {
        uint8_t bytes[BUCKET_HEAD_BYTES];
        bool is_read = profile->read(profile->context, address, bytes, sizeof(bytes));
        struct cursor cursor = cursor_over(bytes, is_read ? sizeof(bytes) : 0);
        cursor_u64(&cursor);
        uint64_t next = cursor_u64(&cursor), type = cursor_u64(&cursor);
        cursor_u64(&cursor);
        uint64_t object_bytes = cursor_u64(&cursor), depth = cursor_u64(&cursor);
        if (type != MEMORY_BUCKET || object_bytes > GO_MAX_BYTES || depth > GO_MAX_FRAMES) {
            profile->buckets.len = before;
            return is_read ? GO_UNKNOWN_LAYOUT : GO_UNREADABLE;
        }
        profile->is_cut = profile->buckets.len == GO_MAX_BUCKETS;
        if (!profile->is_cut)
            vec_push(&profile->buckets, {address, object_bytes, depth});
        address = next;
    }
    profile->head = head;
    return GO_READ;
}

/* An object is sampled with a chance of 1 - exp(-size / rate), and stands for as many others. */
static uint64_t estimate_bytes(uint64_t objects, uint64_t object_bytes, int64_t rate) {
    double bytes = (double)objects * (double)object_bytes;
    if (rate > 1 && object_bytes)
        bytes /= -expm1(-(double)object_bytes / (double)rate);
    return bytes < (double)GO_MAX_BYTES ? (uint64_t)bytes : GO_MAX_BYTES;
}

/* Go calls directly, or through a register. */
static bool follows_call(const struct go_profile *profile, uint64_t address) {
    uint8_t code[5];
    return !profile->read(profile->context, address - sizeof(code), code, sizeof(code)) ||
           code[0] == 0xe8 || (code[3] == 0xff && (code[4] & 0xf8) == 0xd0);
}

/* For each inlined call the runtime adds an address that only marks it. Those are left out, so that
 * the stack is like a sampled one. */
static bool put_take(struct go_profile *profile, const struct go_bucket *bucket,
                     struct go_block block, struct buffer *out) {
    uint64_t frames[GO_MAX_FRAMES];
    if (!profile->read(profile->context, bucket->address + BUCKET_HEAD_BYTES, frames,
                       bucket->depth * sizeof(*frames)))
        return false;
    bool has_root = bucket->depth && frames[bucket->depth - 1] == profile->root_address;
    size_t count = 0;
    for (size_t i = 0; i < bucket->depth; i++)
        if (i == 0 || frames[i] == profile->root_address || follows_call(profile, frames[i]))
            frames[count++] = frames[i];
    buffer_put_u8(out, CHANGE_IS_TAKE | (profile->has_read_all ? 0 : CHANGE_IS_INITIAL) |
                           (has_root || bucket->depth < LEAST_CUT_FRAMES ? CHANGE_IS_WHOLE : 0));
    buffer_put_varint(out, block.id);
    buffer_put_varint(out, block.bytes);
    buffer_put_varint(out, count);
    for (size_t i = 0; i < count; i++)
        buffer_put_varint(out, frames[i]);
    return true;
}

/* These two return how many changes they have put. */
static size_t grow(struct go_profile *profile, struct go_bucket *bucket, uint64_t bytes,
                   struct buffer *out) {
    struct go_block block = {profile->last_block + 1, bytes};
    if ((bucket->blocks.len >= FINE_BLOCKS && bytes < bucket->held_bytes / FINE_BLOCKS) ||
        profile->block_count == GO_MAX_BLOCKS || !put_take(profile, bucket, block, out))
        return 0;
    vec_push(&bucket->blocks, block);
    bucket->held_bytes += bytes;
    profile->last_block++;
    profile->block_count++;
    return 1;
}

static size_t shrink(struct go_profile *profile, struct go_bucket *bucket, uint64_t bytes,
                     struct buffer *out) {
    size_t changes = 0;
    for (; bytes; changes++) {
        struct go_block *block = vec_last(&bucket->blocks);
        uint64_t part_bytes = MIN(bytes, block->bytes);
        bytes -= part_bytes;
        block->bytes -= part_bytes;
        bucket->held_bytes -= part_bytes;
        buffer_put_u8(out, block->bytes ? 0 : CHANGE_IS_LAST);
        buffer_put_varint(out, block->id);
        buffer_put_varint(out, part_bytes);
        bucket->blocks.len -= !block->bytes;
        profile->block_count -= !block->bytes;
    }
    if (!bucket->blocks.len)
        vec_free(&bucket->blocks);
    return changes;
}

enum go_state go_profile_read(struct go_profile *profile, struct buffer *out) {
    uint64_t rate;
    if (!read_word(profile, profile->rate_address, &rate))
        return GO_UNREADABLE;
    if ((int64_t)rate <= 0)
        return GO_NO_PROFILE;
    enum go_state state = profile->next_bucket ? GO_READ : find_new_buckets(profile);
    if (state != GO_READ)
        return state;

    for (size_t changes = 0; profile->next_bucket < profile->buckets.len; profile->next_bucket++) {
        if (changes >= GO_MAX_CHANGES)
            return GO_UNFINISHED;
        struct go_bucket *bucket = &profile->buckets.items[profile->next_bucket];
        uint64_t counts[2], address = bucket->address + BUCKET_HEAD_BYTES + 8 * bucket->depth;
        if (!profile->read(profile->context, address, counts, sizeof(counts)))
            return GO_UNREADABLE;
        profile->has_published |= counts[0] != 0;
        uint64_t objects = counts[0] - MIN(counts[0], counts[1]);
        uint64_t bytes = estimate_bytes(objects, bucket->object_bytes, (int64_t)rate);
        if (bytes > bucket->held_bytes)
            changes += grow(profile, bucket, bytes - bucket->held_bytes, out);
        else if (bytes < bucket->held_bytes)
            changes += shrink(profile, bucket, bucket->held_bytes - bytes, out);
    }
    profile->next_bucket = 0;
    profile->has_read_all = true;
    if (profile->is_cut || profile->block_count == GO_MAX_BLOCKS)
        return GO_CUT;
    return profile->buckets.len && !profile->has_published ? GO_UNPUBLISHED : GO_READ;
}

void go_profile_free(struct go_profile *profile) {
    vec_foreach(bucket, &profile->buckets)
        vec_free(&bucket->blocks);
    vec_free(&profile->buckets);
}

bool go_change_take(struct cursor *cursor, struct go_change *ret) {
    if (!cursor->left)
        return false;
    uint64_t flags = cursor_varint(cursor);
    ret->is_take = flags & CHANGE_IS_TAKE;
    ret->is_last = flags & CHANGE_IS_LAST;
    ret->is_initial = flags & CHANGE_IS_INITIAL;
    ret->is_whole = flags & CHANGE_IS_WHOLE;
    ret->block = cursor_varint(cursor);
    ret->bytes = cursor_varint(cursor);
    ret->frame_count = ret->is_take ? cursor_varint(cursor) : 0;
    if (ret->frame_count > GO_MAX_FRAMES || !ret->bytes || ret->bytes > GO_MAX_BYTES)
        cursor_fail(cursor);
    for (size_t i = 0; !cursor->failed && i < ret->frame_count; i++)
        ret->frames[i] = cursor_varint(cursor);
    return !cursor->failed;
}
