/* Values that follow the state: one that is worked out, and one that is asked for. */
import {CallError} from "./server_source.js";

/** A question that replaces one under way waits this long, in case a key is being held. */
const SETTLE_MS = 120;

/**
 * Remembers the last result, for as long as the arguments are the same.
 * @template {unknown[]} A
 * @template R
 * @param {(...values: A) => R} work @returns {(...values: A) => R}
 */
export function memo(work) {
  /** @type {{values: A, result: R} | null} */
  let last = null;
  /** @type {(a: unknown, b: unknown) => boolean} */
  const same = (a, b) => a === b ||
    (Array.isArray(a) && Array.isArray(b) && a.length === b.length && a.every((item, at) => same(item, b[at])));
  return (...values) => {
    if (!last || !same(values, last.values)) last = {values, result: work(...values)};
    return last.result;
  };
}

/**
 * The answer to the latest of a series of calls. It keeps the one before until then.
 * @template T
 */
export class Slot {
  /** @param {DataSource} source @param {() => void} onChange */
  constructor(source, onChange) {
    this.source = source;
    this.onChange = onChange;
    this.key = "";
    /** @type {T | null} */
    this.value = null;
    /** @type {CallError | null} */
    this.error = null;
    this.isLoading = false;
    this.controller = new AbortController();
    /** Set by ask(), so that its owner can drop what nobody has asked for. */
    this.isWanted = false;
  }

  /**
   * @param {string} method @param {CallParameters} parameters
   * @param {boolean} mustWait  A more urgent call is under way, so a new one does not start yet.
   */
  ask(method, parameters, mustWait = false) {
    const key = JSON.stringify([method, parameters]);
    this.isWanted = true;
    if (key === this.key) return;
    if (mustWait) {
      this.wait();
      return;
    }
    const wasLoading = this.isLoading && this.key;
    this.controller.abort();
    const {signal} = this.controller = new AbortController();
    this.key = key;
    this.isLoading = true;
    /** @type {(value: T | null, error: CallError | null) => void} */
    const settle = (value, error) => {
      if (signal.aborted) return;
      Object.assign(this, {value, error, isLoading: false});
      this.onChange();
    };
    const start = () => signal.aborted || this.source.call(method, parameters, signal).then(
      value => settle(value, null),
      error => settle(null, error instanceof CallError ? error : new CallError("Failed", String(error))));
    if (wasLoading) setTimeout(start, SETTLE_MS);
    else start();
  }

  /** Keeps the old value while the next question is not known yet. */
  wait() {
    this.controller.abort();
    Object.assign(this, {key: "", isLoading: true, isWanted: true});
  }

  drop() {
    this.controller.abort();
    Object.assign(this, {key: "", value: null, error: null, isLoading: false});
  }

  /** The next ask() tries again. */
  retry() {
    if (this.error) this.drop();
  }
}
