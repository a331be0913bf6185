// The form for an object's schema, which can also be edited as JSON.

import { button, explain, fill, form, h, notice, submit } from "../dom.js";
import { isObject, parse, pretty, tryParse } from "../json.js";
import { members } from "./fields.js";

/** @typedef {import("../json.js").Json} Json */

/** Past this many fields, nested objects are typed as JSON. */
const MOST_FIELDS = 500;

/** @type {(shown: any, typed: unknown) => boolean} */
const keeps = (shown, typed) =>
  isObject(typed)
    ? isObject(shown) && Object.entries(typed).every(([name, value]) => keeps(shown[name], value))
    : pretty(shown) === pretty(typed);

/**
 * @param {object} options
 * @param {unknown} options.schema
 * @param {string} options.action The label of the button.
 * @param {(values: Json) => unknown} options.onSubmit What it throws is shown.
 * @param {string} [options.memory] The name under which the last values outlast a reload.
 * @param {import("./fields.js").Complete} [options.complete]
 * @param {Node[]} [options.buttons]
 */
export function schemaForm({ schema, action, onSubmit, memory, complete, buttons = [] }) {
  const root = isObject(schema) ? schema : {};
  const fields = members(root, { root, depth: 0, budget: { fields: MOST_FIELDS }, complete });
  const raw = h("textarea", { className: "mono raw", ariaLabel: "JSON", spellcheck: false });
  const editor = h("div", "", fields.element);
  const problem = h("div");
  const remembered = memory && tryParse(sessionStorage.getItem(memory) ?? "");
  if (remembered) fields.write(remembered);

  const isRaw = () => editor.contains(raw);
  function read() {
    const values = isRaw() ? parse(raw.value) : fields.read();
    if (!isObject(values)) throw new Error("The JSON must be an object.");
    return values;
  }

  const toggle = button("Edit as JSON", swap, "quiet");
  function swap() {
    try {
      const values = read();
      if (isRaw()) fields.write(values);
      else raw.value = pretty(values);
      const shown = fields.read();
      const lost = Object.keys(values).find((name) => !keeps(shown[name], values[name]));
      if (lost !== undefined)
        throw new Error(`The form cannot show ${lost} as it is written here.`);
    } catch (error) {
      return fill(problem, notice(explain(error)));
    }
    fill(problem);
    fill(editor, isRaw() ? fields.element : raw);
    toggle.textContent = isRaw() ? "Edit as form" : "Edit as JSON";
  }

  function send() {
    fill(problem);
    const values = read();
    try {
      if (memory) sessionStorage.setItem(memory, JSON.stringify(values));
    } catch {
      // Values too large to remember are still sent.
    }
    return onSubmit(values);
  }
  return form(send, editor, h("div", "bar", submit(action), ...buttons, toggle), problem);
}
