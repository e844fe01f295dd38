/* The colours of one theme. */

const CHANGE_SHADES = 8;
const MORE_HUE = 5, LESS_HUE = 212;
/** For the parts of a series. Neighbours differ in lightness too, for those who see few hues. */
const PART_COLOURS = {
  light: ["#f2994a", "#4c8fe8", "#f2cb4d", "#3aa981", "#e2677f", "#78cbe6", "#9671d6", "#a9c85a"],
  dark: ["#dd8a3e", "#4a86d6", "#d4b345", "#349c78", "#cf6179", "#63b2cc", "#8d6ccb", "#94b150"],
};

export class Palette {
  /** @param {boolean} isDark */
  constructor(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    const style = getComputedStyle(document.body);
    const variable = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
    this.isDark = isDark;
    this.family = style.fontFamily;
    /** On a frame's own colour, which is light in both themes. */
    this.label = variable("label");
    this.page = variable("page");
    this.panel = variable("panel");
    this.line = variable("line");
    this.grid = variable("grid");
    this.text = variable("text");
    this.muted = variable("muted");
    this.accent = variable("accent");
    this.before = variable("before");
    this.warning = variable("warning");
    this.bad = variable("bad");
    this.match = variable("match");
    this.crowd = variable("crowd");
    this.other = variable("other");
    this.unchanged = variable("unchanged");
    this.parts = PART_COLOURS[isDark ? "dark" : "light"];
    /** Running, runnable, blocked, and waiting for work. */
    this.states = isDark ? ["#56c46a", "#e8639b", "#5f4f94", "#2f2f39"]
      : ["#2fa84f", "#e85d96", "#c9b8ef", "#ecebf1"];
    /**
     * Each part's colour when it was last shown, so that it keeps it.
     * @type {Map<string, string>}
     */
    this.ofParts = new Map();
  }

  /** @param {{name: string, file: string}[]} parts */
  colourParts(parts) {
    const keys = parts.map(({name, file}) => `${name}\t${file}`), waiting = "[runnable]\t";
    const kept = keys.map(key => key === waiting ? this.states[1] : this.ofParts.get(key));
    const free = this.parts.filter(colour => !kept.includes(colour));
    const colours = kept.map(colour => colour || free.shift() || this.other);
    if (parts.length) this.ofParts = new Map(keys.map((key, at) => [key, colours[at]]));
    return colours;
  }

  /**
   * @param {Profile} profile @param {number} kind
   * @param {number} turn  Of the hue, in degrees.
   * @param {number} fade  Towards the page's colour, in percent.
   */
  ofKind(profile, kind, turn = 0, fade = 0) {
    const {hue, saturation} = profile.head.kinds[kind];
    return this.isDark ? `hsl(${hue + turn} ${saturation * 0.8}% ${66 - fade}%)`
      : `hsl(${hue + turn} ${saturation}% ${72 + fade}%)`;
  }

  /**
   * A name always has the same shade, and neighbours seldom do.
   * @param {Profile} profile @param {number} frame
   */
  ofFrame(profile, frame) {
    const {name, kind} = profile.frames[frame];
    let hash = 0;
    for (let at = Math.max(name.length - 32, 0); at < name.length; at++)
      hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193) >>> 0;
    return this.ofKind(profile, kind, hash % 15 - 7, (hash >>> 8) % 9);
  }

  /**
   * The deepest shades are for what has at least doubled or halved.
   * @param {number} before @param {number} after
   */
  ofChange(before, after) {
    const doublings = Math.min(Math.abs(Math.log2(after / before)), 1);
    const depth = Math.ceil(doublings * CHANGE_SHADES) / CHANGE_SHADES;
    const hue = after > before ? MORE_HUE : LESS_HUE;
    return this.isDark ? `hsl(${hue} ${50 + 22 * depth}% ${78 - 12 * depth}%)` : `hsl(${hue} 88% ${89 - 17 * depth}%)`;
  }

  /**
   * For the heat map, as red, green and blue.
   * @param {number} share  From 0 to 1.
   */
  ofHeat(share) {
    const stops = this.isDark ? [[40, 34, 48], [110, 45, 90], [205, 85, 55], [255, 215, 110]]
      : [[255, 244, 222], [253, 192, 110], [235, 105, 48], [135, 22, 55]];
    const place = Math.min(share, 0.999) * (stops.length - 1), low = Math.floor(place);
    return stops[low].map((value, at) => Math.round(value + (stops[low + 1][at] - value) * (place - low)));
  }
}
