// Sliders, fields and menus, each of which stands for keys of the scenario's text.

import { html, newId } from "./dom.js";
import { digits } from "./format.js";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/**
 * The value of a dotted key. Of a list of tables, the first is meant.
 * @param {Table} values
 * @param {string} key
 */
export function lookUp(values, key) {
  /** @type {Value | undefined} */
  let value = values;
  for (const part of key.split(".")) {
    /** @type {Value | undefined} */
    const table = Array.isArray(value) ? value[0] : value;
    value = typeof table === "object" && !Array.isArray(table) ? table[part] : undefined;
  }
  return value;
}

/**
 * The place for a mistake in `field`.
 * @param {HTMLElement} field
 */
export function errorBeside(field) {
  const element = html("p", { class: "error", id: newId(), role: "alert" });
  field.setAttribute("aria-describedby", element.id);
  /** @param {string} message */
  const setError = (message) => {
    element.textContent = message;
    field.setAttribute("aria-invalid", `${message !== ""}`);
  };
  return { element, setError };
}

/**
 * @typedef {object} Quantity
 * @property {string} label
 * @property {string} key
 * @property {string} [unit] What follows a bare number in the scenario.
 * @property {string | ((values: Table) => string)} [unitLabel] The same for people.
 * @property {number[]} stops Of the slider. The field takes any value.
 * @property {number} [usual] The value that needs no key.
 * @property {(isSet: boolean, written: Table) => Change[]} [also] What changes with it.
 */

/**
 * A slider beside a field, which also takes other units.
 * @param {Edit} edit
 * @param {Quantity} quantity
 * @returns {Control}
 */
export function slider(edit, { label, key, unit = "", unitLabel = unit, stops, usual, also }) {
  const field = html("input", {
    type: "text",
    id: newId(),
    spellcheck: "false",
    placeholder: "not set",
  });
  const range = html("input", {
    type: "range",
    max: stops.length - 1,
    "aria-label": `${label} slider`,
  });
  const suffix = html("span", { class: "unit" });
  const error = errorBeside(field);

  /** @type {Values} */
  let values = { written: {}, included: {}, merged: {}, amounts: {} };

  /**
   * Whether the field's unit applies. A share with an exponent, such as 1e-3, is a fraction here as
   * it is in a scenario.
   * @param {string} text
   */
  const takesUnit = (text) => NUMBER.test(text) && !(unit === "%" && /e/i.test(text));
  /** @param {number | undefined} amount The field's value in its unit, if that is known. */
  const followField = (amount) => {
    const text = field.value.trim();
    const name = typeof unitLabel === "string" ? unitLabel : unitLabel(values.merged);
    if (takesUnit(text) || text === "") suffix.textContent = name;
    else suffix.textContent = amount === undefined ? "" : `= ${digits(amount)} ${name}`;
    range.setAttribute("aria-valuetext", `${text} ${suffix.textContent}`);
    const distances = stops.map((stop) => Math.abs(stop - (amount ?? 0)));
    range.valueAsNumber = distances.indexOf(Math.min(...distances));
  };
  const commit = () => {
    const text = field.value.trim();
    if (takesUnit(text)) followField(Number(text));
    else suffix.textContent = "";
    const isUsual = text === "" || Number(text) === usual;
    /** @type {Value | null} */
    let value = text;
    // The usual value needs its key if an included file has another.
    if (text === "" || (isUsual && lookUp(values.included, key) === undefined)) value = null;
    else if (NUMBER.test(text)) value = unit && takesUnit(text) ? text + unit : Number(text);
    edit([[key, value], ...(also?.(!isUsual, values.written) ?? [])]);
  };
  field.addEventListener("input", commit);
  range.addEventListener("input", () => {
    field.value = `${stops[range.valueAsNumber]}`;
    commit();
  });

  const caption = html("label", { for: field.id }, label);
  return {
    element: html(
      "div",
      { class: "control" },
      caption,
      html("span", { class: "value" }, field, suffix),
      range,
      error.element,
    ),
    label,
    key,
    unit,
    owns: (other) => other === key,
    setError: error.setError,
    show(newValues) {
      values = newValues;
      const value = lookUp(values.merged, key);
      const amount = value === undefined ? usual : values.amounts[key];
      // What is being typed stays as it is.
      if (document.activeElement !== field) field.value = fieldText(value ?? usual, unit, amount);
      followField(amount);
    },
  };
}

/**
 * How a field in `unit` shows a scenario's value.
 * @param {Value | undefined} value
 * @param {string} unit
 * @param {number | undefined} amount The same value in that unit.
 */
function fieldText(value, unit, amount) {
  if (typeof value === "object") return JSON.stringify(value);
  const text = `${value ?? ""}`;
  const bare = text.endsWith(unit) ? text.slice(0, text.length - unit.length).trim() : text;
  // A bare number in a scenario is in another unit than one in the field.
  return NUMBER.test(bare) && amount !== undefined ? digits(amount, 12) : text;
}

/**
 * @typedef {object} Menu
 * @property {string} label
 * @property {string} key
 * @property {[label: string, value: Value | null][]} options
 * @property {(values: Values) => Value | undefined} [read] Unless given, what the text says.
 * @property {(value: Value | null) => Change[]} [write] Unless given, the key is set.
 */

/**
 * @param {Edit} edit
 * @param {Menu} menu
 * @returns {Control}
 */
export function menu(edit, { label, key, options, read, write }) {
  const other = html("option", { hidden: "" }, "another one");
  const listed = options.map(([name]) => html("option", {}, name));
  const select = html("select", { id: newId() }, ...listed, other);
  const error = errorBeside(select);
  select.addEventListener("change", () => {
    const [, value] = options[select.selectedIndex];
    edit(write?.(value) ?? [[key, value]]);
  });
  return {
    element: html(
      "div",
      { class: "control" },
      html("label", { for: select.id }, label),
      select,
      error.element,
    ),
    label,
    key,
    owns: (faulty) => faulty === key || faulty.startsWith(`${key}.`),
    setError: error.setError,
    show(values) {
      const value = (read ? read(values) : lookUp(values.written, key)) ?? null;
      const index = options.findIndex(([, option]) => option === value);
      select.selectedIndex = index < 0 ? options.length : index;
    },
  };
}
