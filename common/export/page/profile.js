/* The data of a flame graph, read into flat arrays. docs/web.md has its format. */
import {Tree} from "./tree.js";

/** As enum frame_kind has them. */
export const KIND = {thread: 0, user: 1, kernel: 2, jit: 3, blocked: 4, runnable: 5, unknown: 6, waker: 7};

/** @param {string} text @param {number} at */
function numberReader(text, at) {
  const base = "?".charCodeAt(0), more = 32;
  return () => {
    for (let value = 0, scale = 1; at < text.length;) {
      const digit = text.charCodeAt(at++) - base;
      if (digit < 0) continue; // the end of a line
      value += (digit & (more - 1)) * scale;
      if (digit < more) return value;
      scale *= more;
    }
    throw new Error("The data is cut short.");
  };
}

/**
 * Whether it is code, and not a thread, a state or the like.
 * @param {Frame} frame
 */
export function isFunction(frame) {
  return ![KIND.thread, KIND.blocked, KIND.runnable, KIND.unknown, KIND.waker].includes(frame.kind);
}

/** A cell has the samples that end in one node, in one column. */
export class Profile {
  /** @param {string} text */
  constructor(text) {
    const headEnd = text.indexOf("\n"), textsEnd = text.indexOf("\n\n");
    /** @type {ProfileHead} */
    this.head = JSON.parse(text.slice(0, headEnd));
    /** @type {string[]} */
    const texts = JSON.parse(text.slice(headEnd, textsEnd));
    const next = numberReader(text, textsEnd);
    const {frames, nodes, cells} = this.head.counts;
    /** @type {Frame[]} */
    this.frames = Array.from({length: frames},
      () => ({name: texts[next()], file: texts[next()], kind: next()}));
    /** @type {Map<string, number[]>} */
    this.framesByName = new Map();
    this.frames.forEach(({name}, id) => this.framesByName.set(name, [...this.named(name), id]));
    /** @type {Int32Array | null} */
    this.ranks = null;

    this.tree = new Tree(nodes, null);
    this.cells = {
      node: new Int32Array(cells),
      column: new Int32Array(cells),
      samples: new Float64Array(cells),
      amount: new Float64Array(cells),
    };
    this.isWall = this.head.event === "wall";
    /** Whether all samples weigh the same, so that an amount tells their number. */
    this.isUniform = !this.isWall && this.head.unit !== "bytes";
    this.readNodes(next);

    const {slices, sides} = this.head;
    /** One slice from the epoch on stands for none. */
    this.slices = slices && (slices.count > 1 || slices.origin_usec) ? slices : null;
    const {since_usec: since, until_usec: until, wall_clock: hasClock} = sides[sides.length - 1].window;
    /** @type {Span} */
    this.window = [since, until];
    this.hasClock = hasClock !== false;
  }

  /** @param {() => number} next */
  readNodes(next) {
    const {cells} = this, {frameOf, parentOf, endOf} = this.tree, {period} = this.head;
    endOf.fill(endOf.length);
    for (let node = 1, cell = 0; node < frameOf.length; node++) {
      const head = next();
      let parent = node - 1;
      for (let up = head >> 1; up > 0; up--, parent = parentOf[parent]) endOf[parent] = node;
      parentOf[node] = parent;
      frameOf[node] = next();
      for (let left = head & 1 ? next() : 0, column = 0; left > 0; left--, cell++) {
        cells.node[cell] = node;
        cells.column[cell] = column += next();
        const count = next();
        cells.samples[cell] = Math.floor(count / 2);
        cells.amount[cell] = count % 2 ? next() : cells.samples[cell] * period;
        if (count % 2) this.isUniform = false;
      }
    }
  }

  /** For each frame, its place in the order of their names. */
  nameRanks() {
    if (this.ranks) return this.ranks;
    const {frames} = this, ranks = this.ranks = new Int32Array(frames.length);
    [...frames.keys()].sort((a, b) => Number(frames[a].name > frames[b].name) - Number(frames[a].name < frames[b].name))
      .forEach((frame, rank) => ranks[frame] = rank);
    return ranks;
  }

  /** @param {string} name @returns {number[]} */
  named(name) {
    return this.framesByName.get(name) || [];
  }

  /**
   * For each frame, 1 if it is one of these. A comparison has files without their folders, or none.
   * @param {{name: string, file?: string}[]} wanted
   */
  mask(wanted) {
    const isWanted = new Uint8Array(this.frames.length);
    for (const {name, file} of wanted) {
      const named = this.named(name), exact = named.filter(id => this.frames[id].file === file);
      for (const id of exact.length ? exact : named) isWanted[id] = 1;
    }
    return isWanted;
  }

  /**
   * A frame in an address: its name, and its file only if that is needed.
   * @param {number} id
   */
  keyOf(id) {
    const {name, file} = this.frames[id];
    return this.named(name).length > 1 ? `${name}\t${file}` : name;
  }

  /**
   * The slices that are nearest to a span: at least one, from the first up to the end.
   * @param {Span} span
   */
  columnsOf([since, until]) {
    if (!this.slices) return [0, 1];
    const {origin_usec: origin, step_usec: step, count} = this.slices;
    const first = since <= this.window[0] ? 0 : Math.min(Math.round((since - origin) / step), count - 1);
    const end = until >= this.window[1] ? count : Math.round((until - origin) / step);
    return [first, Math.min(Math.max(end, first + 1), count)];
  }

  /**
   * What those slices cover.
   * @param {Span} span @returns {Span}
   */
  snap(span) {
    if (!this.slices) return this.window;
    const {origin_usec: origin, step_usec: step} = this.slices, [first, end] = this.columnsOf(span);
    return [Math.max(origin + first * step, this.window[0]), Math.min(origin + end * step, this.window[1])];
  }
}

/** @param {string} key */
export function frameOfKey(key) {
  const [name, file] = key.split("\t");
  return {name, file};
}
