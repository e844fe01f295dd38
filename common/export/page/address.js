/* All that decides what the page shows. It is kept after the # of the address, so a reload, a copied
 * link and Back all restore the view. */

/** @typedef {ReturnType<typeof defaultState>} State */

const SPAN_KEYS = ["range", "span", "before"];
const CHOICES = {
  page: ["services", "profile"],
  measure: ["cpu", "wall", "wakers", "memory", "heap"],
  frames: ["", "all", "native"],
  tab: ["flame", "functions", "calls", "source"],
};

export function defaultState() {
  return {
    page: "services",
    session: "",
    /** What the time axis covers; without it, the `last` seconds of the recording. */
    range: /** @type {Span | null} */ (null),
    last: 86400,
    follow: false,
    /** The choice within that, and the span that it is compared with. */
    span: /** @type {Span | null} */ (null),
    before: /** @type {Span | null} */ (null),
    measure: "cpu",
    service: "",
    unit: "",
    container: "",
    pid: "",
    /** What those processes are called. */
    process: "",
    tid: "",
    frames: "",
    inline: false,
    heat: false,
    lanes: false,
    tab: "flame",
    inverted: false,
    flipped: false,
    widthsBefore: false,
    fold: false,
    focus: "",
    hide: /** @type {string[]} */ ([]),
    /** The frames from the root to the one zoomed in on, and then the same in the inverted graph. */
    zoom: /** @type {string[]} */ ([]),
    callers: /** @type {string[]} */ ([]),
    /** The chosen function; and of several with its name, the build and the address. */
    sym: "",
    dso: "",
    build: "",
    start: 0,
    search: "",
    sort: "",
    /** The summary of the finding whose evidence this is. */
    finding: "",
  };
}

/**
 * What it does not understand keeps its default.
 * @param {string} hash @returns {State}
 */
export function readAddress(hash) {
  const given = new URLSearchParams(hash.slice(1));
  /** @type {Record<string, unknown>} */
  const state = defaultState();
  for (const [key, usual] of Object.entries(state)) {
    const text = given.get(key), choices = /** @type {Record<string, string[]>} */ (CHOICES)[key];
    if (text === null || (choices && !choices.includes(text))) continue;
    if (SPAN_KEYS.includes(key)) {
      const span = text.split("_").map(Number);
      if (span.length === 2 && span.every(Number.isSafeInteger) && span[0] < span[1]) state[key] = span;
    } else if (typeof usual === "number") {
      if (Number(text) > 0 && Number.isSafeInteger(Number(text))) state[key] = Number(text);
    } else {
      state[key] = Array.isArray(usual) ? given.getAll(key) : typeof usual === "boolean" || text;
    }
  }
  return /** @type {State} */ (state);
}

/** @param {State} state */
export function writeAddress(state) {
  const written = new URLSearchParams();
  /** @type {Record<string, unknown>} */
  const usual = defaultState();
  for (const [key, value] of Object.entries(state)) {
    if (value === usual[key]) continue;
    if (!Array.isArray(value)) written.set(key, value === true ? "1" : String(value));
    else if (SPAN_KEYS.includes(key)) written.set(key, value.join("_"));
    else for (const item of value) written.append(key, String(item));
  }
  return `#${written}`;
}
