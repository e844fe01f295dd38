/* The frames whose names match a search: text in any letter case, or a /pattern/. */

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
