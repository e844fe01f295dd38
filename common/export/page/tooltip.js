/* The one tooltip. It goes whenever its figures may have become old: at a key, a scroll or a change. */
import {element, make} from "./dom.js";

const LONGEST_TITLE = 400;

/** @param {Description} description @param {number} x @param {number} y  In the window. */
export function showTooltip({title, notes, rows}, x, y) {
  const tooltip = element("tooltip");
  const table = make("table", "", ...rows.map(row => make("tr", "", ...row.map(cell => make("td", "", cell)))));
  tooltip.replaceChildren(make("b", "", shorten(title, LONGEST_TITLE)),
    ...notes.map(note => make("div", "", note)), ...rows.length ? [table] : []);
  tooltip.hidden = false;
  const {width, height} = tooltip.getBoundingClientRect();
  const left = Math.max(Math.min(x + 14, window.innerWidth - width - 8), 8);
  const top = y + 20 + height < window.innerHeight ? y + 20 : Math.max(y - height - 12, 8);
  tooltip.style.transform = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
}

export function hideTooltip() {
  element("tooltip").hidden = true;
}

/** @param {string} text @param {number} most */
export function shorten(text, most) {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}
