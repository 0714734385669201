// Keeps the views' states in the browser's history. An entry holds the states of all views, so a
// reload loses none. Its address holds that of the shown view, for links: `#view?key=value`.

/** Browsers refuse addresses that are much longer. */
const LONGEST = 500_000;
/** Safari allows 100 changes of the history in 30 seconds, so only a burst is written at once. */
const INTERVAL_MS = 400;
const BURST = 20;

/**
 * @param {string} name
 * @param {ViewState} state
 */
export function addressOf(name, state) {
  return `#${name}?${new URLSearchParams(state)}`;
}

/** @param {string} address */
export function fitsInAddress(address) {
  return address.length <= LONGEST;
}

export class ViewHistory {
  /** @type {Record<string, ViewState>} The newest state of each view. */
  #states = history.state?.states ?? {};
  /** @type {Map<string, string>} The entry in which each view was last shown. */
  #entryOfView = new Map();
  /** @type {Map<string, ViewState>} An entry may be left before its state has been written. */
  #stateOfEntry = new Map();
  /** The current entry's id, and the view that it shows. */
  #current = { entry: "", name: "" };
  /** @type {number | undefined} */
  #timer;
  /** When all writes so far would be done, at one for each interval. */
  #caughtUp = 0;

  /** The view that the address names. */
  static viewName() {
    return location.hash.slice(1).split("?")[0];
  }

  /**
   * Makes the current entry show a view, and returns the state that the view should have.
   * @param {string} name
   * @returns {ViewState | undefined}
   */
  enter(name) {
    const stored = history.state;
    const entry = stored?.entry ?? crypto.randomUUID();
    const linked = Object.fromEntries(new URLSearchParams(location.hash.replace(/^[^?]*/, "")));
    const own = this.#stateOfEntry.get(entry) ?? stored?.states[name];
    this.#current = { entry, name };
    this.#entryOfView.set(name, entry);
    if (!stored) history.replaceState({ entry, states: {} }, "");
    return own ?? ("scenario" in linked ? linked : this.#states[name]);
  }

  /**
   * @param {string} name
   * @param {ViewState} state
   */
  save(name, state) {
    this.#states[name] = state;
    this.#stateOfEntry.set(this.#entryOfView.get(name) ?? "", state);
    clearTimeout(this.#timer);
    const wait = this.#caughtUp - BURST * INTERVAL_MS - performance.now();
    if (wait > 0) this.#timer = setTimeout(() => this.#write(), wait);
    else this.#write();
  }

  #write() {
    const { entry, name } = this.#current;
    if (history.state?.entry !== entry) return;
    this.#caughtUp = Math.max(this.#caughtUp, performance.now()) + INTERVAL_MS;
    const whole = addressOf(name, this.#states[name]);
    const address = fitsInAddress(whole) ? whole : `#${name}`;
    history.replaceState({ entry, states: this.#states }, "", address);
  }
}
