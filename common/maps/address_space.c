/* A treap, ordered by address, whose priorities are a hash of the address. Its shape so depends on
 * its contents alone, and its depth, which bounds every recursion here, is logarithmic. */
#include "maps/address_space.h"

#include "base/table.h"

// NOLINTBEGIN(misc-no-recursion)

struct space *space_ref(struct space *space) {
    if (space)
        space->references++;
    return space;
}

void space_unref(struct space *space) {
    if (!space || --space->references > 0)
        return;
    space_unref(space->left);
    space_unref(space->right);
    free(space);
}

/* Takes over the references to the children. */
static struct space *node_new(const struct mapping *mapping, struct space *left,
                              struct space *right) {
    struct space node = {*mapping, left, right, 1};
    return xmemdup(&node, sizeof(node));
}

/* Exchanges a reference for one to an equal node that may be changed. */
static struct space *unshare_node(struct space *node) {
    if (node->references == 1)
        return node;
    node->references--;
    return node_new(&node->mapping, space_ref(node->left), space_ref(node->right));
}

static uint64_t priority(const struct space *node) {
    return hash_mix(hash_mix(0, node->mapping.start), 0);
}

/* Takes over both references. All of `low` lies below all of `high`. */
static struct space *join(struct space *low, struct space *high) {
    if (!low || !high)
        return low ? low : high;
    if (priority(low) > priority(high)) {
        low = unshare_node(low);
        low->right = join(low->right, high);
        return low;
    }
    high = unshare_node(high);
    high->left = join(low, high->left);
    return high;
}

static struct space *part_below(struct space *space, uint64_t address) {
    if (!space)
        return NULL;
    if (space->mapping.start >= address)
        return part_below(space->left, address);
    struct mapping kept = space->mapping;
    kept.end = MIN(kept.end, address);
    return node_new(&kept, space_ref(space->left), part_below(space->right, address));
}

static struct space *starting_from(struct space *space, uint64_t address) {
    if (!space)
        return NULL;
    if (space->mapping.start < address)
        return starting_from(space->right, address);
    return node_new(&space->mapping, starting_from(space->left, address), space_ref(space->right));
}

static struct space *part_from(struct space *space, uint64_t address) {
    struct space *whole = starting_from(space, address);
    const struct mapping *cut = space_find(space, address);
    if (!cut || cut->start == address)
        return whole;
    struct mapping tail = {address, cut->end, address - mapping_bias(cut), cut->module, cut->role};
    return join(node_new(&tail, NULL, NULL), whole);
}

struct space *space_with(struct space *space, const struct mapping *mapping) {
    if (mapping->end <= mapping->start)
        return space_ref(space);
    return join(join(part_below(space, mapping->start), node_new(mapping, NULL, NULL)),
                part_from(space, mapping->end));
}

struct space *space_without(struct space *space, uint64_t start, uint64_t end) {
    return end <= start ? space_ref(space) : join(part_below(space, start), part_from(space, end));
}

const struct mapping *space_next(const struct space *space, uint64_t address) {
    const struct mapping *next = NULL;
    while (space) {
        bool beyond = space->mapping.end > address;
        next = beyond ? &space->mapping : next;
        space = beyond ? space->left : space->right;
    }
    return next;
}

void space_visit(const struct space *space, void (*visit)(void *context, const struct mapping *),
                 void *context) {
    for (; space; space = space->right) {
        space_visit(space->left, visit, context);
        visit(context, &space->mapping);
    }
}

// NOLINTEND(misc-no-recursion)
