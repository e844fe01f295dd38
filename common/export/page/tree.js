/* A tree of frames in flat arrays. Node 0 is the root and each subtree follows its node, so the stacks
 * through a node are a range of nodes. */

export class Tree {
  /**
   * @param {number} size
   * @param {Int32Array | null} nodeOfOriginal  If it was made from a profile's tree: what each node of
   *   that has become, or -1.
   */
  constructor(size, nodeOfOriginal) {
    this.frameOf = new Int32Array(size);
    this.parentOf = new Int32Array(size);
    /** The first node after each node's subtree. */
    this.endOf = new Int32Array(size);
    this.nodeOfOriginal = nodeOfOriginal;
  }

  /**
   * The nodes of the given frames in a subtree, without those that are below another of them.
   * @param {Uint8Array} isWanted @param {number} top
   */
  outermost(isWanted, top) {
    const {frameOf, endOf} = this;
    let found = new Int32Array(1024), count = 0;
    for (let node = Math.max(top, 1), end = endOf[top]; node < end;) {
      while (node < end && !isWanted[frameOf[node]]) node++;
      if (node === end) break;
      if (count === found.length) {
        const full = found;
        (found = new Int32Array(4 * count)).set(full);
      }
      found[count++] = node;
      node = endOf[node];
    }
    return found.subarray(0, count);
  }

  /**
   * For each node, 1 if it is in a subtree and its stack has one of the given frames.
   * @param {Uint8Array} isWanted @param {number} top
   */
  through(isWanted, top) {
    const {frameOf, parentOf, endOf} = this, mask = new Uint8Array(frameOf.length);
    for (let node = top; node; node = parentOf[node])
      if (isWanted[frameOf[node]]) return mask.fill(1, top, endOf[top]);
    for (const node of this.outermost(isWanted, top)) mask.fill(1, node, endOf[node]);
    return mask;
  }

  /**
   * The node at the end of a path from the root, or -1.
   * @param {Uint8Array[]} path
   */
  follow(path) {
    const {frameOf, endOf} = this;
    let node = 0;
    for (const isWanted of path) {
      let child = node + 1;
      while (child < endOf[node] && !isWanted[frameOf[child]]) child = endOf[child];
      if (child >= endOf[node]) return -1;
      node = child;
    }
    return node;
  }

  /**
   * For each node, 1 if it is in a subtree and its stack ends with a path, whose first frame is the last.
   * @param {Uint8Array[]} path @param {number} top
   */
  endingWith(path, top) {
    const {frameOf, parentOf, endOf} = this, mask = new Uint8Array(frameOf.length);
    if (!path.length) return mask.fill(1, top, endOf[top]);
    for (let node = top, end = endOf[top]; node < end; node++) {
      let depth = 0;
      for (let at = node; at && depth < path.length && path[depth][frameOf[at]]; at = parentOf[at]) depth++;
      if (depth === path.length) mask[node] = 1;
    }
    return mask;
  }
}

/** A tree that grows in any order. A parent's id is below its child's. */
class TreeBuilder {
  /** @param {number} most */
  constructor(most) {
    this.frameOf = new Int32Array(most);
    this.parentOf = new Int32Array(most);
    this.size = 1;
    /** Most nodes have one child, so only the later ones are in the hash table. */
    this.firstChildOf = new Int32Array(most);
    this.slots = new Int32Array(1024);
    this.hashed = 0;
  }

  /**
   * The slot that holds a child, or the empty one where it belongs.
   * @param {number} parent @param {number} frame
   */
  slotOf(parent, frame) {
    const {slots, frameOf, parentOf} = this, mask = slots.length - 1;
    const hash = Math.imul(parent, 0x9e3779b1) ^ Math.imul(frame, 0x85ebca6b);
    let slot = (hash ^ hash >>> 15) & mask;
    while (slots[slot] && (parentOf[slots[slot]] !== parent || frameOf[slots[slot]] !== frame))
      slot = (slot + 1) & mask;
    return slot;
  }

  /** @param {number} parent @param {number} frame */
  add(parent, frame) {
    this.frameOf[this.size] = frame;
    this.parentOf[this.size] = parent;
    return this.size++;
  }

  /** @param {number} parent @param {number} frame */
  child(parent, frame) {
    const first = this.firstChildOf[parent];
    if (!first) return this.firstChildOf[parent] = this.add(parent, frame);
    if (this.frameOf[first] === frame) return first;
    if (2 * this.hashed > this.slots.length) {
      const full = this.slots;
      this.slots = new Int32Array(4 * full.length);
      for (const id of full) if (id) this.slots[this.slotOf(this.parentOf[id], this.frameOf[id])] = id;
    }
    const slot = this.slotOf(parent, frame);
    if (this.slots[slot]) return this.slots[slot];
    this.hashed++;
    return this.slots[slot] = this.add(parent, frame);
  }

  /**
   * The node of that frame on the way to the root, or 0.
   * @param {number} node @param {number} frame
   */
  ancestor(node, frame) {
    while (node && this.frameOf[node] !== frame) node = this.parentOf[node];
    return node;
  }

  /** @param {Int32Array} nodeOfOriginal  Its ids are replaced by those of the result. */
  finish(nodeOfOriginal) {
    const {size, parentOf} = this, tree = new Tree(size, nodeOfOriginal);
    const sizes = new Int32Array(size).fill(1), place = new Int32Array(size);
    const free = new Int32Array(size).fill(1);
    for (let id = size - 1; id > 0; id--) sizes[parentOf[id]] += sizes[id];
    tree.endOf[0] = size;
    for (let id = 1; id < size; id++) {
      const node = place[id] = free[parentOf[id]];
      free[parentOf[id]] += sizes[id];
      free[id] = node + 1;
      tree.frameOf[node] = this.frameOf[id];
      tree.parentOf[node] = place[parentOf[id]];
      tree.endOf[node] = node + sizes[id];
    }
    for (let node = 0; node < nodeOfOriginal.length; node++)
      if (nodeOfOriginal[node] > 0) nodeOfOriginal[node] = place[nodeOfOriginal[node]];
    return tree;
  }
}

/**
 * With `focus`, only the stacks through that function stay, and start at it. A hidden function's own
 * time and its callees go to its caller. Folding joins a recursive call with the call that it is in.
 * @param {Profile} profile @param {Pick<State, "focus" | "hide" | "fold">} state
 */
export function reshapeTree(profile, {focus, hide, fold}) {
  if (!focus && !hide.length && !fold) return profile.tree;
  const {frameOf, parentOf} = profile.tree;
  const isFocus = profile.mask([{name: focus}]), isHidden = profile.mask(hide.map(name => ({name})));
  const builder = new TreeBuilder(frameOf.length), ids = new Int32Array(frameOf.length);
  ids[0] = focus ? -1 : 0;
  for (let node = 1; node < frameOf.length; node++) {
    const frame = frameOf[node];
    const parent = ids[parentOf[node]] < 0 && isFocus[frame] ? 0 : ids[parentOf[node]];
    ids[node] = parent < 0 || isHidden[frame] ? parent
      : (fold && builder.ancestor(parent, frame)) || builder.child(parent, frame);
  }
  return builder.finish(ids);
}
