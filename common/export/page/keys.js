/* The keys that work anywhere on the page, and the help that lists all keys. */
import {element, make} from "./dom.js";

/**
 * Each is its keys as they are shown, what it does, and the button that it presses. Those without a button
 * are handled by their panels, or below. A saved page leaves out what is marked as served.
 * @type {Record<string, [string, string, string?, "served"?][]>}
 */
const KEY_GROUPS = {
  "In a flame graph": [
    ["← ↑ → ↓", "Move between frames"],
    ["Enter", "Zoom in on the frame, as a click does"],
    ["Backspace", "Zoom out by one frame"],
    ["I", "Invert", "[data-toggle=inverted]"],
    ["U", "Put the root at the bottom", "[data-toggle=flipped]"],
    ["R", "Fold recursion", "[data-toggle=fold]"],
    ["B", "Widths from before or after", "#widths [aria-pressed=false]"],
  ],
  "The chosen function": [
    ["S", "Show its source", "#show-source", "served"],
    ["J K", "There: the next or last line by its share", "", "served"],
    ["F", "Focus on it", "#focus"],
    ["H", "Hide it", "#hide"],
    ["C", "Copy its name", "#copy"],
  ],
  "Time": [
    ["A", "Go to the time axis"],
    ["← →", "There: choose an eighth, or move the span"],
    ["↑ ↓", "Halve or double it"],
    ["Shift ← →", "Move its end, or with Ctrl its start"],
    ["X", "Compare; Alt then moves the other span", "#compare"],
    ["+", "Zoom in, as Ctrl and the wheel do", "#zoom-in"],
    ["-", "Zoom out", "#zoom-out"],
    ["[", "Earlier", "#earlier"],
    ["]", "Later", "#later"],
    ["N", "Follow the present", "#follow", "served"],
    ["M", "Heat map", "[data-toggle=heat]", "served"],
    ["L", "Threads' lanes", "[data-toggle=lanes]", "served"],
  ],
  "Anywhere": [
    ["1", "Flame graph", "[data-set='tab=flame']"],
    ["2", "Functions", "[data-set='tab=functions']"],
    ["3", "Calls", "[data-set='tab=calls']"],
    ["4", "Source", "[data-set='tab=source']", "served"],
    ["G", "Services", "[data-set='page=services']", "served"],
    ["P", "Filter", "#open-filters", "served"],
    ["/", "Search"],
    ["Esc", "Clear the search, then the zoom, then the span"],
    ["0", "Reset", "#reset"],
    ["T", "Light or dark", "#theme"],
    ["?", "This list", "#help"],
  ],
};

/** @param {App} app */
function clearOneThing(app) {
  const {search, inverted, callers, zoom, before} = app.state;
  app.set(search ? {search: ""} : inverted && callers.length ? {callers: []} : zoom.length ? {zoom: []}
    : before ? {before: null} : {span: null, finding: ""});
}

/**
 * Returns whether the key did anything.
 * @param {App} app @param {KeyboardEvent} event
 */
function pressAnywhere(app, {key, target}) {
  const isTyping = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  if (isTyping && key !== "Escape" && !(key === "Enter" && target.id === "search")) return false;
  const isStrayArrow = key.startsWith("Arrow") && target === document.body && app.state.page === "profile";
  const shown = key === "=" ? "+" : key.toUpperCase();
  const [, , selector] = Object.values(KEY_GROUPS).flat().find(([keys]) => keys === shown) || [];
  const control = selector && document.querySelector(selector);
  if (control instanceof HTMLElement && control.offsetParent) control.click();
  else if (key === "/") element("search").focus();
  else if (shown === "A") element("axis").focus();
  else if (key === "Escape") clearOneThing(app);
  else if (!isTyping && !isStrayArrow) return false;
  if (app.state.page === "profile" && (isTyping || isStrayArrow || /^\d$/.test(key))) app.focusDetails();
  if (isStrayArrow && document.activeElement)
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key}));
  return true;
}

/** @param {App} app */
export function addKeys(app) {
  element("key-list").append(...Object.entries(KEY_GROUPS).map(([title, entries]) => make("section", "",
    make("h3", "", title), make("dl", "", ...entries.flatMap(([keys, text, , className = ""]) => [
      make("dt", className, ...keys.split(" ").map(key => make("kbd", "", key))), make("dd", className, text)])))));
  document.addEventListener("keydown", event => {
    const isPlain = !event.metaKey && (!(event.ctrlKey || event.altKey) || event.getModifierState("AltGraph"));
    if (isPlain && !event.defaultPrevented && !document.querySelector("dialog[open]") && pressAnywhere(app, event))
      event.preventDefault();
  });
}
