/* All the stacks of a compacted slice in one block, both ways.
 *
 * Nodes are numbered depth first, so a node need not name its parent, and a run of ids is a part of
 * the tree that one worker can have to itself. A frame is followed by only a few others wherever it
 * is in the tree, so a node names its frame by its place among those. */
#pragma once

#include "store/catalog.h"

#define PACKED_MAX_NODES (UINT32_C(1) << 24)

/* Returns the id that each node has in the block, which the caller frees. */
uint32_t *stacks_pack(const struct stacks *stacks, struct buffer *out);

/* For a catalog that has its modules, and no nodes but the roots. False if the block is damaged. */
bool stacks_unpack(struct cursor payload, struct catalog *catalog);
