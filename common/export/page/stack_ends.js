/* The nodes of a tree in which stacks end. They are about a tenth of all, so sums are kept for them alone. */

export class StackEnds {
  /** @param {Profile} profile @param {Tree} tree */
  constructor({cells: {node: originals}}, {frameOf, nodeOfOriginal}) {
    const nodeOfCell = nodeOfOriginal ? originals.map(original => nodeOfOriginal[original]) : originals;
    /** For each node, and for the end of the tree, how many come before it. */
    const before = this.before = new Int32Array(frameOf.length + 1);
    for (let cell = 0; cell < nodeOfCell.length; cell++) before[nodeOfCell[cell] + 1] = 1;
    before[0] = 0; // of the stacks that were left out
    for (let at = 1; at < before.length; at++) before[at] += before[at - 1];
    /** In order. */
    this.nodes = new Int32Array(before[frameOf.length]);
    /** For each cell, its node's place among those plus one, or 0 if the tree leaves its stack out. */
    this.ofCell = new Int32Array(nodeOfCell.length);
    for (let cell = 0; cell < nodeOfCell.length; cell++) {
      const node = nodeOfCell[cell], place = this.ofCell[cell] = before[node + 1];
      if (place) this.nodes[place - 1] = node;
    }
  }
}

/** @type {WeakMap<Tree, StackEnds>} */
const stackEndsOfTrees = new WeakMap();

/** @param {Profile} profile @param {Tree} tree */
export function stackEndsOf(profile, tree) {
  const ends = stackEndsOfTrees.get(tree) || new StackEnds(profile, tree);
  stackEndsOfTrees.set(tree, ends);
  return ends;
}

/**
 * The first place in a sorted list whose number is not below the given one.
 * @param {Int32Array} sorted @param {number} least
 */
export function lowerBound(sorted, least) {
  let low = 0;
  for (let high = sorted.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < least) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * A range of cells that has all those of a subtree. They are in the order of the profile's own tree.
 * @param {Profile} profile @param {Tree} tree @param {number} top  Or -1 for none.
 */
export function cellsBelow({cells: {node}}, {nodeOfOriginal, endOf}, top) {
  if (top < 0) return [0, 0];
  return nodeOfOriginal ? [0, node.length] : [lowerBound(node, top), lowerBound(node, endOf[top])];
}
