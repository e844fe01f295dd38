/* Helpers for the document. Names are untrusted, so text only ever enters it as text nodes. */

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {string} className @param {...(string | Node)} content
 */
export function make(tag, className, ...content) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content);
  return made;
}

/** @param {string} className @param {() => void} onClick @param {...(string | Node)} content */
export function button(className, onClick, ...content) {
  const made = make("button", className, ...content);
  made.addEventListener("click", onClick);
  return made;
}

/** @param {string} colour */
export function swatch(colour) {
  const made = make("i", "swatch");
  made.style.background = colour;
  return made;
}

/** @param {string} id @param {() => void} onClick */
export function listen(id, onClick) {
  element(id).addEventListener("click", onClick);
}

/** @param {HTMLElement} target @param {string} text */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** @param {Element} target @param {boolean} isPressed */
export function setPressed(target, isPressed) {
  target.setAttribute("aria-pressed", String(isPressed));
}

/** @param {string} id @param {boolean} isEnabled */
export function setEnabled(id, isEnabled) {
  element(id).toggleAttribute("disabled", !isEnabled);
}

/** @type {WeakMap<Element, unknown[]>} */
const filledFrom = new WeakMap();

/**
 * Replaces the content only if what it is made from has changed, and keeps the focus in its place.
 * @param {HTMLElement} target @param {unknown[]} inputs @param {() => (string | Node)[]} build
 */
export function fill(target, inputs, build) {
  const last = filledFrom.get(target);
  if (last && last.length === inputs.length && last.every((input, at) => input === inputs[at])) return false;
  filledFrom.set(target, inputs);
  const focused = [...target.querySelectorAll("button")].findIndex(own => own === document.activeElement);
  target.replaceChildren(...build());
  const successor = target.querySelectorAll("button")[focused];
  if (successor) successor.focus({preventScroll: true});
  return true;
}

/** @param {HTMLElement} select @param {string[][]} options  Values and labels. @param {string} value */
export function fillSelect(select, options, value) {
  fill(select, [JSON.stringify(options)], () => options.map(([own, label]) => new Option(label, own)));
  /** @type {HTMLSelectElement} */ (select).value = value;
}

/** @param {string} id @param {(value: string) => void} onChange */
export function listenToValue(id, onChange) {
  const field = /** @type {HTMLInputElement} */ (element(id));
  field.addEventListener("change", () => onChange(field.value));
}

/** @param {string} id */
export function openDialog(id) {
  const dialog = /** @type {HTMLDialogElement} */ (element(id));
  if (!dialog.open) dialog.showModal();
}

/** @typedef {{kind: "loading" | "empty" | "failed", text: string, action?: [string, () => void]}} Notice */

/**
 * Covers a holder's content with a notice, or uncovers it.
 * @param {HTMLElement} holder @param {Notice | null} notice
 * @param {boolean} isStale  What it shows is about to be replaced.
 */
export function setNotice(holder, notice, isStale = false) {
  const cover = /** @type {HTMLElement} */ (
    holder.querySelector(":scope > .notice") || holder.appendChild(make("div", "notice")));
  holder.classList.toggle("stale", isStale);
  cover.hidden = !notice;
  cover.className = `notice ${notice ? notice.kind : ""}`;
  cover.setAttribute("role", "status");
  fill(cover, [notice && notice.text], () => !notice ? []
    : [make("p", "", notice.text), ...notice.action ? [button("", notice.action[1], notice.action[0])] : []]);
}

/**
 * Why a slot has nothing to show, if it has not.
 * @param {App} app @param {Slot<unknown>} slot @param {string} waiting @returns {Notice | null}
 */
export function noticeOfSlot(app, slot, waiting) {
  if (slot.isLoading) return slot.value ? null : {kind: "loading", text: waiting};
  if (!slot.error) return null;
  // A session that lacks wall time says so with the error Failed, which trying again would not mend.
  const {measure, session, catalog} = app.model;
  const lacksWall = measure.wall && session && !session.off_cpu && catalog && catalog.hasDaemon && !app.outage;
  return lacksWall || ["NoData", "NotSupported"].includes(slot.error.kind) ? {kind: "empty", text: slot.error.message}
    : {kind: "failed", text: slot.error.message, action: ["Try again", () => app.retry()]};
}
