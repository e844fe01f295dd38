/* The frames whose names match a search: text in any letter case, or a /pattern/. */
import {lowerBound} from "./stack_ends.js";

/** @type {WeakMap<Profile, string[]>} */
const lowerNames = new WeakMap();

export class Search {
  /** @param {Profile} profile @param {string} typed */
  constructor(profile, typed) {
    const text = typed.trim(), pattern = /^\/(.+)\/(i?)$/.exec(text), {frames} = profile;
    this.isMatch = new Uint8Array(frames.length);
    this.problem = "";
    if (pattern) {
      try {
        const expression = new RegExp(pattern[1], pattern[2]);
        frames.forEach(({name}, id) => this.isMatch[id] = Number(expression.test(name)));
      } catch (error) {
        this.problem = "Not a regular expression";
      }
    } else {
      const names = lowerNames.get(profile) || frames.map(({name}) => name.toLowerCase());
      const lower = text.toLowerCase();
      lowerNames.set(profile, names);
      names.forEach((name, id) => this.isMatch[id] = Number(name.includes(lower)));
    }
    this.isMatch[0] = 0; // the root
  }
}

/** Where a search matches within a subtree of a choice. */
export class Matches {
  /** @param {Choice} choice @param {Search} search @param {number} top */
  constructor(choice, {isMatch}, top) {
    const {frameOf, parentOf} = choice.tree;
    let above = top;
    while (above && !isMatch[frameOf[above]]) above = parentOf[above];
    const nodes = above ? Int32Array.of(top) : choice.tree.outermost(isMatch, top);
    let kept = 0, oneSum = 0, otherSum = 0;
    for (let at = 0; at < nodes.length; at++) {
      const node = nodes[at], first = choice.amountBelow(0, node);
      const last = choice.compares ? choice.amountBelow(1, node) : first;
      oneSum += first;
      otherSum += last;
      if (first || last) nodes[kept++] = node;
    }
    this.choice = choice;
    this.isMatch = isMatch;
    /** Those with an amount, in order. None is below another. */
    this.nodes = nodes.subarray(0, kept);
    /** For each side. */
    this.amounts = [oneSum, otherSum];
    /** @type {Uint8Array | null} */
    this.filled = null;
  }

  /** For each node, 1 if its stack has a match. */
  get mask() {
    if (this.filled) return this.filled;
    const {endOf} = this.choice.tree, mask = this.filled = new Uint8Array(endOf.length);
    for (const node of this.nodes) mask.fill(1, node, endOf[node]);
    return mask;
  }

  /**
   * Whether one is in a node's subtree.
   * @param {number} node
   */
  areBelow(node) {
    const {nodes} = this, low = lowerBound(nodes, node);
    return low < nodes.length && nodes[low] < this.choice.tree.endOf[node];
  }
}
