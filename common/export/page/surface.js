/* Helpers for drawing on a canvas, in CSS pixels. */

/** As of the last drawing. Asking the window for it is slow. */
let pixelRatio = 1;

/**
 * Sizes the canvas for its place and the screen, and clears it.
 * @param {HTMLElement} target @param {Palette} palette
 */
export function beginDrawing(target, palette) {
  const canvas = /** @type {HTMLCanvasElement} */ (target), ratio = pixelRatio = window.devicePixelRatio;
  const {clientWidth: width, clientHeight: height} = canvas;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  if (canvas.width !== Math.round(width * ratio)) canvas.width = Math.round(width * ratio);
  if (canvas.height !== Math.round(height * ratio)) canvas.height = Math.round(height * ratio);
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = `11px ${palette.family}`;
  // Without ligatures, which would make a multiplication of "0x1f".
  Object.assign(context, {textRendering: "optimizeSpeed"});
  context.textBaseline = "middle";
  context.textAlign = "left";
  return {context, width, height};
}

/**
 * So that neighbours meet without a seam.
 * @param {number} x
 */
export function onPixel(x) {
  return Math.round(x * pixelRatio) / pixelRatio;
}

/**
 * As much of the text as fits.
 * @param {CanvasRenderingContext2D} context @param {string} text @param {number} width
 */
export function fitText(context, text, width) {
  let shown = text.slice(0, Math.ceil(width / 3)), measured = context.measureText(shown).width;
  if (shown === text && measured <= width) return text;
  do {
    shown = shown.slice(0, Math.min(Math.floor(shown.length * width / measured), shown.length - 1));
    measured = context.measureText(`${shown}…`).width;
  } while (shown && measured > width);
  return shown.length > 1 ? `${shown}…` : "";
}

/**
 * @param {CanvasRenderingContext2D} context @param {string} colour
 * @param {number} x @param {number} y @param {number} width @param {number} height
 */
export function hatch(context, colour, x, y, width, height) {
  context.save();
  context.beginPath();
  context.rect(x, y, width, height);
  context.clip();
  context.beginPath();
  for (let at = Math.floor((x - height) / 7) * 7; at < x + width; at += 7) {
    context.moveTo(at, y + height);
    context.lineTo(at + height, y);
  }
  context.strokeStyle = colour;
  context.lineWidth = 1;
  context.stroke();
  context.restore();
}

/**
 * Where the pointer is in an element.
 * @param {HTMLElement} target @param {MouseEvent} event
 */
export function pointIn(target, event) {
  const {left, top} = target.getBoundingClientRect();
  return {x: event.clientX - left, y: event.clientY - top};
}
