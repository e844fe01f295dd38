/* The bar at the bottom: the chosen frame's figures, and what can be done with its function. */
import {element, fill, listen, make, setEnabled, setText, swatch} from "./dom.js";
import {figureRows} from "./figures.js";
import {functionRows} from "./functions_tab.js";
import {KIND, isFunction} from "./profile.js";

export class StatusBar {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    /** @type {{name: string, file: string} | null} */
    this.subject = null;
    /** @type {(changes: (name: string) => Partial<State>) => () => void} */
    const act = changes => () => this.subject && app.chooseFunction(this.subject, changes(this.subject.name));
    listen("show-source", act(() => ({tab: "source"})));
    listen("show-calls", act(() => ({tab: "calls"})));
    listen("focus", act(name => ({focus: name, zoom: [], callers: [], tab: "flame"})));
    listen("hide", () => this.subject && this.hide(this.subject.name));
    listen("copy", () => this.subject && navigator.clipboard && navigator.clipboard.writeText(this.subject.name)
      .catch(() => setText(element("status-figures"), "The browser refuses to copy.")));
  }

  /**
   * The zoom stays where it is, less that frame.
   * @param {string} name
   */
  hide(name) {
    const {hide, zoom, callers, focus} = this.app.state;
    /** @param {string} key */
    const stays = key => key.split("\t")[0] !== name;
    this.app.chooseFunction(null, {
      hide: [...hide, name], zoom: zoom.filter(stays), callers: callers.filter(stays), focus: stays(focus) ? focus : "",
    });
  }

  /**
   * @param {import("./details.js").Shown | null} shown
   * @param {import("./figures.js").Figures | null} ofFrame  Otherwise it shows those of the function.
   */
  draw(shown, ofFrame) {
    const {state, palette} = this.app;
    const figures = ofFrame || (shown && state.sym &&
      functionRows(shown.choice, shown.top).find(row => shown.isChosen[row.frame]));
    const frame = shown && figures ? shown.choice.profile.frames[figures.frame] : null;
    const isRoot = !!figures && figures.frame === 0;
    this.subject = isRoot ? null : frame || (state.sym ? {name: state.sym, file: state.dso} : null);
    const name = (frame || this.subject || {name: ""}).name;
    setText(element("status-name"), element("status-name").title = name);
    setText(element("status-figures"), shown && figures ? figureRows(shown.choice, figures)
      .map(([label, amount, share]) => `${label} ${amount}${share ? ` (${share})` : ""}`).join(" · ")
      : name ? "" : "Choose a frame or a function to see its figures.");
    element("actions").hidden = !this.subject;
    setEnabled("show-source", state.tab !== "source" && (!frame || isFunction(frame)));
    setEnabled("show-calls", state.tab !== "calls");

    const profile = shown && shown.choice.profile, compares = !!shown && shown.choice.compares;
    fill(element("kinds"), [profile, compares, palette], () => {
      /** @type {(colour: string, label: string) => HTMLElement} */
      const entry = (colour, label) => make("div", "", swatch(colour), label);
      if (compares) {
        return [entry(palette.ofChange(1, 2), "▲ More"), entry(palette.ofChange(2, 1), "▼ Less"),
          entry(palette.unchanged, "Within noise")];
      }
      return !profile ? [] : [...new Set(profile.frames.map(({kind}) => kind))].filter(kind => kind !== KIND.thread)
        .sort((a, b) => a - b).map(kind => entry(palette.ofKind(profile, kind), profile.head.kinds[kind].label));
    });
  }
}
