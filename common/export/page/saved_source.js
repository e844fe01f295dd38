/* The data source of a saved page, which has one profile inside. */
import {Profile} from "./profile.js";
import {CallError} from "./server_source.js";

/** @implements {DataSource} */
export class SavedSource {
  /** @param {string} text */
  constructor(text) {
    this.profile = new Profile(text);
  }

  async catalog() {
    const {head, window: [since, until]} = this.profile;
    const name = head.sides.map(side => side.title).join(" → ");
    return {
      sessions: [{name, state: "stopped", target: "", since_usec: since, until_usec: until}],
      hasDaemon: false,
    };
  }

  async call() {
    throw new CallError("NotSupported", "A saved page has only stacks. perfctl web shows the rest");
  }
}
