/* Starts the page with the data inside it, or else with the server that it came from. */
import {App} from "./app.js";
import {element} from "./dom.js";
import {SavedSource} from "./saved_source.js";
import {ServerSource} from "./server_source.js";

/** @param {unknown} cause */
function reportFailure(cause) {
  element("failure").hidden = false;
  element("failure").textContent = `This page has failed, so what it shows may be wrong. Reload it. ${cause}`;
}

function start() {
  const text = element("data").textContent;
  element("data").remove();
  const app = new App(text ? new SavedSource(text) : new ServerSource());
  // A canvas has no elements, so tests and benchmarks ask the application where things are.
  Object.assign(window, {app});
  app.poll().then(() => app.draw());
}

window.addEventListener("error", event => reportFailure(event.message));
window.addEventListener("unhandledrejection", event => reportFailure(event.reason));
start();
