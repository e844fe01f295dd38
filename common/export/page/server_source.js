/* The data source of a page that perfctl web serves. */
import {Profile} from "./profile.js";

/** Answers are kept, for Back and for turning between pages, up to this many characters. */
const CACHE_CHARACTERS = 32e6;
const CACHE_ANSWERS = 64;

export class CallError extends Error {
  /** @param {string} kind  A Varlink error without its interface. @param {string} message */
  constructor(kind, message) {
    super(message.replace(/^[a-z](?!erf)/, letter => letter.toUpperCase()).replace(/[^.?]$/, "$&."));
    this.kind = kind;
  }
}

/** @param {string} method @param {CallParameters} parameters @param {AbortSignal} [signal] */
async function post(method, parameters, signal) {
  let response, text;
  try {
    const address = `${location.pathname.replace(/\/?$/, "/")}call/${method}`;
    // The page's policy on referrers would otherwise have some browsers send "Origin: null".
    response = await fetch(address,
      {method: "POST", body: JSON.stringify(parameters), signal, referrerPolicy: "origin"});
    text = await response.text();
  } catch (error) {
    throw new CallError("Unreachable", "perfctl web does not answer. It has ended, or its tunnel has");
  }
  if (!response.ok) throw new CallError("Refused", text.trim());
  const lineEnd = text.indexOf("\n"), {error, parameters: reply} = JSON.parse(text.slice(0, lineEnd));
  if (error) throw new CallError(error.slice(error.lastIndexOf(".") + 1), reply.message);
  const hasData = lineEnd + 1 < text.length;
  return {value: hasData ? new Profile(text.slice(lineEnd + 1)) : reply, size: text.length};
}

/** @implements {DataSource} */
export class ServerSource {
  constructor() {
    /** @type {Profile | null} */
    this.profile = null;
    /** @type {{files?: string[], session?: string, services?: string[]} & TimeWindow | null} */
    this.about = null;
    /**
     * The least recently used first.
     * @type {Map<string, {value: unknown, size: number}>}
     */
    this.cache = new Map();
  }

  async catalog() {
    const about = this.about || (this.about = (await post("About", {})).value);
    if (!about.files)
      return {...about, sessions: (await post("List", {})).value.sessions, hasDaemon: true};
    const name = about.files.length > 1 ? `${about.files.length} files` : about.files[0];
    return {sessions: [{...about, name, state: "stopped", target: about.files.join(", ")}], hasDaemon: false};
  }

  /** @param {string} method @param {CallParameters} parameters @param {AbortSignal} signal */
  async call(method, parameters, signal) {
    const key = JSON.stringify([method, parameters]), {cache} = this;
    const answer = cache.get(key) || await post(method, parameters, signal);
    cache.delete(key);
    cache.set(key, answer);
    let size = [...cache.values()].reduce((sum, kept) => sum + kept.size, 0);
    for (const [oldest, kept] of cache) {
      if (size <= CACHE_CHARACTERS && cache.size <= CACHE_ANSWERS) break;
      size -= kept.size;
      cache.delete(oldest);
    }
    return answer.value;
  }
}
