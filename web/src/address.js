// A view's state, in the part of the address that the browser never sends: `#view?key=value`.

/** Browsers refuse addresses that are much longer. */
const LONGEST = 500_000;
/** Safari allows only some changes of the address in each second. */
const DELAY_MS = 300;

/** Marks the entries of the history that were written since the page was loaded. */
const VISIT = performance.timeOrigin;

/** @type {number | undefined} */
let timer;

export function readAddress() {
  clearTimeout(timer);
  const [name, query] = location.hash.slice(1).split(/\?(.*)/s);
  // The view still has what this visit wrote, or something newer.
  return { name, saved: new URLSearchParams(history.state === VISIT ? "" : query) };
}

/**
 * Returns whether all of the state fits. If not, the address is left without it.
 * @param {string} name
 * @param {Record<string, string>} state
 */
export function writeAddress(name, state) {
  const whole = `#${name}?${new URLSearchParams(state)}`;
  const fits = whole.length <= LONGEST;
  clearTimeout(timer);
  timer = setTimeout(() => history.replaceState(VISIT, "", fits ? whole : `#${name}`), DELAY_MS);
  return fits;
}
