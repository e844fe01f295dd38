/* A table that is one stop for Tab, and in which the arrow keys, a click or a tap choose a row. */
import {make} from "./dom.js";
import {formatShare} from "./units.js";

/**
 * A share as a figure over a bar.
 * @param {number} part @param {number} whole
 */
export function shareCell(part, whole, className = "") {
  const cell = make("td", `figure share ${className}`, part ? formatShare(part, whole) : "");
  cell.style.setProperty("--share", `${whole ? 100 * part / whole : 0}%`);
  return cell;
}

export class RowList {
  /**
   * @param {HTMLElement} host @param {string} label
   * @param {(index: number) => void} onChoose @param {(index: number) => void} onOpen
   */
  constructor(host, label, onChoose, onOpen) {
    this.host = host;
    /**
     * Those that can be chosen.
     * @type {HTMLElement[]}
     */
    this.rows = [];
    this.chosen = -1;
    host.tabIndex = 0;
    host.setAttribute("role", "group");
    host.setAttribute("aria-label", `${label}. The arrow keys move between rows.`);
    /** @param {number} index */
    const choose = index => {
      this.choose(index);
      onChoose(index);
    };
    for (const type of ["click", "dblclick"]) {
      host.addEventListener(type, ({target}) => {
        const index = this.rows.findIndex(row => row.contains(/** @type {Node} */ (target)));
        if (index >= 0 && !(target instanceof HTMLButtonElement)) (type === "click" ? choose : onOpen)(index);
      });
    }
    host.addEventListener("keydown", event => {
      const by = {ArrowUp: -1, ArrowDown: 1, PageUp: -15, PageDown: 15, Home: -Infinity, End: Infinity}[event.key];
      if (!this.rows.length || event.altKey) return;
      if (by) choose(Math.min(Math.max(this.chosen + by, 0), this.rows.length - 1));
      else if (event.key === "Enter" && event.target === host && this.chosen >= 0) onOpen(this.chosen);
      else return;
      event.preventDefault();
    });
  }

  /** @param {HTMLElement[]} heads @param {HTMLElement[]} rows  Those of the class "heading" cannot be chosen. */
  build(heads, rows) {
    const body = make("tbody", ""), table = make("table", "", make("thead", "", make("tr", "", ...heads)), body);
    for (const row of rows) body.append(row);
    table.setAttribute("role", "grid");
    this.rows = rows.filter(row => !row.classList.contains("heading"));
    this.chosen = -1;
    return table;
  }

  /** @param {number} index @param {"nearest" | "center" | null} place  Where it is scrolled to. */
  choose(index, place = "nearest") {
    if (this.rows[this.chosen]) this.rows[this.chosen].removeAttribute("aria-selected");
    const row = this.rows[this.chosen = index], {host} = this;
    if (!row) return;
    row.setAttribute("aria-selected", "true");
    if (!place) return;
    // Only its own pane moves. The heads cover a row's height at the top.
    const {offsetTop: top, offsetHeight: height} = row;
    host.scrollTop = place === "center" ? top - host.clientHeight / 2
      : Math.max(Math.min(host.scrollTop, top - 2 * height), top + height - host.clientHeight);
  }
}
