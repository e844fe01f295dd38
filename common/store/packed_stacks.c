#include "store/packed_stacks.h"

/* Here the roots count as the first frames. */
struct frame {
    struct frame_key {
        uint64_t module, offset;
    } key;
    uint32_t first_seen;
};

struct call {
    struct call_key {
        uint32_t caller, callee;
    } key;
    uint32_t first_seen;
};

struct packed_node {
    uint32_t frame, rank; /* among the callees of its parent's frame */
    uint32_t first_child, next_sibling;
};

struct packer {
    const struct stacks *stacks;
    struct packed_node *nodes;
    size_t frame_count;
    struct buffer *out;
};

static uint32_t parent_of(const struct packer *packer, size_t id) {
    return packer->stacks->nodes.items[id].key.parent;
}

static void put_column(struct buffer *out, struct buffer *column) {
    buffer_put_varint(out, column->len);
    buffer_put(out, column->data, column->len);
    buffer_free(column);
}

static int compare_frames(const void *a, const void *b, void *context) {
    const struct frame_key *left = a, *right = b;
    return COMPARE(left->module, right->module) ?: COMPARE(left->offset, right->offset);
}

static void pack_frames(struct packer *packer) {
    AUTO(table_free) TABLE(struct frame) frames = {};
    size_t count = packer->stacks->nodes.len;
    for (size_t id = STACK_FIRST; id < count; id++) {
        const struct stack_node *node = &packer->stacks->nodes.items[id].key;
        uint32_t seen = table_intern(&frames, (&(struct frame_key){node->module, node->offset}));
        packer->nodes[id].frame = frames.items[seen].first_seen = seen;
    }
    vec_sort(&frames, compare_frames, NULL);

    AUTO_FREE uint32_t *sorted = xnew(uint32_t, frames.len);
    struct buffer modules = {}, offsets = {};
    struct frame_key last = {};
    vec_foreach(frame, &frames) {
        sorted[frame->first_seen] = (uint32_t)(frame - frames.items) + STACK_FIRST;
        buffer_put_varint(&modules, frame->key.module - last.module);
        buffer_put_varint(&offsets,
                          frame->key.offset - (frame->key.module == last.module ? last.offset : 0));
        last = frame->key;
    }
    for (uint32_t id = 0; id < count; id++)
        packer->nodes[id].frame = id < STACK_FIRST ? id : sorted[packer->nodes[id].frame];
    packer->frame_count = frames.len + STACK_FIRST;
    buffer_put_varint(packer->out, frames.len);
    put_column(packer->out, &modules);
    put_column(packer->out, &offsets);
}

static int compare_calls(const void *a, const void *b, void *context) {
    const struct call_key *left = a, *right = b;
    return COMPARE(left->caller, right->caller) ?: COMPARE(left->callee, right->callee);
}

static void pack_calls(struct packer *packer) {
    AUTO(table_free) TABLE(struct call) calls = {};
    struct packed_node *nodes = packer->nodes;
    size_t count = packer->stacks->nodes.len;
    for (size_t id = STACK_FIRST; id < count; id++) {
        struct call_key key = {nodes[parent_of(packer, id)].frame, nodes[id].frame};
        uint32_t seen = table_intern(&calls, &key);
        nodes[id].rank = calls.items[seen].first_seen = seen;
    }
    vec_sort(&calls, compare_calls, NULL);

    AUTO_FREE uint32_t *ranks = xnew(uint32_t, calls.len);
    struct buffer counts = {}, firsts = {}, steps = {};
    const struct call *call = calls.items, *end = call + calls.len;
    for (uint32_t caller = 0; caller < packer->frame_count; caller++) {
        uint32_t rank = 0;
        for (; call < end && call->key.caller == caller; call++, rank++) {
            ranks[call->first_seen] = rank;
            if (rank)
                buffer_put_varint(&steps, call->key.callee - call[-1].key.callee - 1);
            else
                buffer_put_zigzag(&firsts, (int64_t)call->key.callee - caller);
        }
        buffer_put_varint(&counts, rank);
    }
    for (size_t id = STACK_FIRST; id < count; id++)
        nodes[id].rank = ranks[nodes[id].rank];
    put_column(packer->out, &counts);
    put_column(packer->out, &firsts);
    put_column(packer->out, &steps);
}

/* Files the nodes under their frames, and then, from the last frame back, under their parents. */
static void link_siblings(const struct packer *packer) {
    struct packed_node *nodes = packer->nodes;
    AUTO_FREE uint32_t *of_frame = xnew(uint32_t, packer->frame_count);
    for (uint32_t id = STACK_FIRST; id < packer->stacks->nodes.len; id++)
        nodes[id].next_sibling = TAKE(of_frame[nodes[id].frame], id);
    for (size_t frame = packer->frame_count; frame-- > 0;) {
        for (uint32_t id = of_frame[frame], next; id; id = next) {
            next = nodes[id].next_sibling;
            nodes[id].next_sibling = TAKE(nodes[parent_of(packer, id)].first_child, id);
        }
    }
}

static void pack_nodes(const struct packer *packer, uint32_t *ids) {
    const struct packed_node *nodes = packer->nodes;
    struct buffer climbs = {}, firsts = {}, steps = {};
    uint32_t next_id = STACK_FIRST;
    for (uint32_t root = 0; root < STACK_FIRST; root++) {
        uint32_t first_id = next_id, climb = 0, elder_rank = 0;
        ids[root] = root;
        for (uint32_t id = nodes[root].first_child; id;) {
            ids[id] = next_id++;
            buffer_put_varint(&climbs, climb);
            buffer_put_varint(climb ? &steps : &firsts,
                              nodes[id].rank - (climb ? elder_rank + 1 : 0));
            uint32_t next = nodes[id].first_child;
            for (climb = 0; id != root && !next; id = parent_of(packer, id), climb++) {
                next = nodes[id].next_sibling;
                elder_rank = nodes[id].rank;
            }
            id = next;
        }
        buffer_put_varint(packer->out, next_id - first_id);
    }
    put_column(packer->out, &climbs);
    put_column(packer->out, &firsts);
    put_column(packer->out, &steps);
}

uint32_t *stacks_pack(const struct stacks *stacks, struct buffer *out) {
    AUTO_FREE struct packed_node *nodes = xnew(struct packed_node, stacks->nodes.len);
    struct packer packer = {stacks, nodes, .out = out};
    pack_frames(&packer);
    pack_calls(&packer);
    link_siblings(&packer);
    uint32_t *ids = xnew(uint32_t, stacks->nodes.len);
    pack_nodes(&packer, ids);
    return ids;
}

struct callees {
    uint32_t first, count; /* in `calls` */
};

/* A frame with all that a node needs of it, so that each costs one cache miss at most. */
struct callee {
    uint64_t offset;
    uint32_t module;
    struct callees callees;
};

struct unpacker {
    struct cursor payload;
    VEC(struct callee) frames, calls;
};

static struct cursor take_column(struct cursor *payload) {
    return cursor_split(payload, cursor_varint(payload));
}

static bool unpack_frames(struct unpacker *unpacker, const struct catalog *catalog) {
    uint64_t count = cursor_varint(&unpacker->payload), module = 0, offset = 0;
    struct cursor modules = take_column(&unpacker->payload);
    struct cursor offsets = take_column(&unpacker->payload);
    if (count > MIN(modules.left, PACKED_MAX_NODES))
        return false;
    vec_resize(&unpacker->frames, STACK_FIRST);
    for (; count; count--) {
        uint64_t step = cursor_varint(&modules);
        module += step;
        offset = (step ? 0 : offset) + cursor_varint(&offsets);
        bool is_known = module < catalog->modules.len && catalog->modules.items[module].path;
        vec_push(&unpacker->frames, {offset, is_known ? (uint32_t)module : UNWIND_NO_MODULE});
    }
    return !modules.failed && !offsets.failed;
}

static bool unpack_calls(struct unpacker *unpacker) {
    struct cursor counts = take_column(&unpacker->payload);
    struct cursor firsts = take_column(&unpacker->payload), steps = take_column(&unpacker->payload);
    uint64_t total = 0, most = MIN(firsts.left + steps.left, PACKED_MAX_NODES);
    vec_foreach(frame, &unpacker->frames) {
        uint64_t count = cursor_varint(&counts);
        if (count > most - total)
            return false;
        frame->callees = (struct callees){(uint32_t)total, (uint32_t)count};
        total += count;
    }
    vec_reserve(&unpacker->calls, total);
    vec_foreach(frame, &unpacker->frames) {
        uint64_t callee = (uint64_t)(frame - unpacker->frames.items);
        for (uint32_t rank = 0; rank < frame->callees.count; rank++) {
            callee += rank ? cursor_varint(&steps) + 1 : (uint64_t)cursor_zigzag(&firsts);
            if (callee < STACK_FIRST || callee >= unpacker->frames.len)
                return false;
            vec_push(&unpacker->calls, unpacker->frames.items[callee]);
        }
    }
    return !counts.failed && !firsts.failed && !steps.failed;
}

/* A node on the way from the root to the last that was read. */
struct ancestor {
    uint32_t id, rank;
    struct callees callees;
};

static bool unpack_nodes(struct unpacker *unpacker, struct catalog *catalog) {
    uint64_t counts[STACK_FIRST];
    for (size_t root = 0; root < STACK_FIRST; root++)
        counts[root] = cursor_varint(&unpacker->payload);
    struct cursor climbs = take_column(&unpacker->payload);
    struct cursor firsts = take_column(&unpacker->payload), steps = take_column(&unpacker->payload);
    uint64_t most = MIN(climbs.left, PACKED_MAX_NODES);
    if (counts[STACK_WHOLE] > most || counts[STACK_TRUNCATED] > most - counts[STACK_WHOLE])
        return false;
    vec_reserve(&catalog->nodes, STACK_FIRST + counts[STACK_WHOLE] + counts[STACK_TRUNCATED]);

    AUTO(vec_free) VEC(struct ancestor) path = {};
    for (uint32_t root = 0; root < STACK_FIRST; root++) {
        path.len = 0;
        vec_push(&path, {root, 0, unpacker->frames.items[root].callees});
        for (; counts[root]; counts[root]--) {
            uint64_t climb = cursor_varint(&climbs);
            if (climb >= path.len)
                return false;
            path.len -= climb;
            uint64_t rank = climb ? path.items[path.len].rank + 1 + cursor_varint(&steps)
                                  : cursor_varint(&firsts);
            const struct ancestor *parent = vec_last(&path);
            if (rank >= parent->callees.count)
                return false;
            const struct callee *frame = &unpacker->calls.items[parent->callees.first + rank];
            uint32_t id = (uint32_t)catalog->nodes.len++;
            catalog->nodes.items[id] =
                (struct stack_node){frame->offset, frame->module, parent->id};
            vec_push(&path, {id, (uint32_t)rank, frame->callees});
        }
    }
    return !climbs.failed && !firsts.failed && !steps.failed;
}

bool stacks_unpack(struct cursor payload, struct catalog *catalog) {
    struct unpacker unpacker = {payload};
    bool is_whole = catalog->nodes.len == STACK_FIRST && unpack_frames(&unpacker, catalog) &&
                    unpack_calls(&unpacker) && unpack_nodes(&unpacker, catalog) &&
                    !unpacker.payload.failed;
    vec_free(&unpacker.frames);
    vec_free(&unpacker.calls);
    return is_whole;
}
