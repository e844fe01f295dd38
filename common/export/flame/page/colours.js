/* The colours of one theme: a frame's by its kind of code, or in a comparison by how it changed. */

const CHANGE_SHADES = 8;
const MORE_HUE = 5, LESS_HUE = 212;

class Palette {
  /** @param {Profile} profile @param {boolean} isDark */
  constructor(profile, isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    const style = getComputedStyle(document.documentElement);
    const variable = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
    this.profile = profile;
    this.isDark = isDark;
    this.page = variable("page");
    this.panel = variable("panel");
    this.line = variable("line");
    this.text = variable("text");
    this.muted = variable("muted");
    this.accent = variable("accent");
    this.warning = variable("warning");
    this.match = variable("match");
    this.crowd = variable("crowd");
    this.unchanged = variable("unchanged");
    this.label = variable("label");
    /** @type {string[]} */
    this.ofFrames = new Array(profile.frames.length);
  }

  /**
   * @param {number} kind
   * @param {number} turn  Of the hue, in degrees.
   * @param {number} fade  Towards the page's colour, in percent.
   */
  ofKind(kind, turn = 0, fade = 0) {
    const {hue, saturation} = this.profile.about.kinds[kind];
    return this.isDark ? `hsl(${hue + turn} ${saturation * 0.8}% ${63 - fade}%)`
      : `hsl(${hue + turn} ${saturation}% ${70 + fade}%)`;
  }

  /**
   * A name always has the same shade, and neighbours seldom do.
   * @param {number} frame
   */
  ofFrame(frame) {
    if (!this.ofFrames[frame]) {
      const {name, kind} = this.profile.frames[frame];
      let hash = 0;
      for (let at = 0; at < name.length; at++)
        hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193) >>> 0;
      this.ofFrames[frame] = this.ofKind(kind, hash % 17 - 8, (hash >>> 8) % 9);
    }
    return this.ofFrames[frame];
  }

  /**
   * The deepest shades are for what has at least doubled or halved.
   * @param {number} before @param {number} after
   */
  ofChange(before, after) {
    const doublings = Math.min(Math.abs(Math.log2(after / before)), 1);
    const depth = Math.ceil(doublings * CHANGE_SHADES) / CHANGE_SHADES;
    const hue = after > before ? MORE_HUE : LESS_HUE;
    return this.isDark ? `hsl(${hue} ${55 + 35 * depth}% ${74 - 14 * depth}%)`
      : `hsl(${hue} 88% ${88 - 22 * depth}%)`;
  }
}
