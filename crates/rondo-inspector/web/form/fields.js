// A control for each kind of JSON Schema. What has none of its own is typed as JSON.

import { h } from "../dom.js";
import { array, isObject, parse, pretty, text } from "../json.js";

/**
 * @typedef {import("../json.js").Json} Json
 * @typedef {object} Field
 * @property {HTMLElement} element
 * @property {() => any} read `undefined` leaves the member out.
 * @property {(value: any) => void} write
 * @typedef {(name: string, typed: string) => Promise<unknown[]>} Complete
 * @typedef {{root: Json, depth: number, budget: {fields: number}, complete?: Complete}} Place
 */

const DEEPEST = 4;
/** @type {Record<string, string>} */
const INPUT_TYPES = { email: "email", uri: "url", date: "date" };
let lastId = 0;

/**
 * Follows local references, and looks through "this or null".
 * @type {(schema: unknown, root: Json) => Json}
 */
function plain(schema, root) {
  let found = isObject(schema) ? schema : {};
  for (let hops = 0; hops < 8; hops++) {
    const { $ref, anyOf, ...rest } = found;
    const others = array(anyOf).filter((option) => option?.type !== "null");
    const path = text($ref).startsWith("#/") && $ref.slice(2).split("/");
    const inner = path
      ? path.reduce((/** @type {any} */ at, /** @type {string} */ key) => at?.[key], root)
      : others.length === 1 && !("const" in Object(others[0])) && others[0];
    if (!isObject(inner)) break;
    found = { ...inner, ...rest };
  }
  const types = [found.type].flat().filter((type) => type !== "null");
  return { ...found, type: types.length === 1 ? types[0] : undefined };
}

/** @type {(schema: Json) => {value: unknown, label: string}[] | undefined} */
function choices({ enum: values, enumNames, oneOf, anyOf }) {
  if (Array.isArray(values)) {
    return values.map((value, at) => ({ value, label: text(enumNames?.[at] ?? value) || "null" }));
  }
  const options = array(oneOf ?? anyOf);
  if (!options.length || !options.every((option) => option?.const !== undefined)) return undefined;
  return options.map((option) => ({
    value: option.const,
    label: text(option.title ?? option.const),
  }));
}

/** @type {(options: {value: unknown, label: string}[], required: boolean) => Field} */
function oneOf(options, required) {
  const element = h("select", { required }, new Option(required ? "Choose…" : "Not set", ""));
  options.forEach(({ label }, at) => element.append(new Option(label, `${at}`)));
  return {
    element,
    read: () => options[element.selectedIndex - 1]?.value,
    write: (given) =>
      (element.selectedIndex = options.findIndex(({ value }) => value === given) + 1),
  };
}

/** @type {(options: {value: unknown, label: string}[], required: boolean) => Field} */
function manyOf(options, required) {
  const boxes = options.map(() => h("input", { type: "checkbox" }));
  const labels = options.map(({ label }, at) => h("label", "choice", boxes[at], label));
  return {
    element: h("div", "bar", ...labels),
    read() {
      const chosen = options.filter((_, at) => boxes[at].checked).map(({ value }) => value);
      return chosen.length || required ? chosen : undefined;
    },
    write: (given) =>
      boxes.forEach((box, at) => (box.checked = array(given).includes(options[at].value))),
  };
}

/** @returns {Field} */
function checkbox() {
  const element = h("input", { type: "checkbox" });
  return {
    element,
    read: () => element.checked,
    write: (given) => (element.checked = given === true),
  };
}

/**
 * A control that is typed into. Left empty, it leaves its member out.
 * @param {HTMLInputElement | HTMLTextAreaElement} element
 * @param {(typed: string) => unknown} decode
 * @param {(value: unknown) => string} [encode]
 * @returns {Field}
 */
function typed(element, decode, encode = text) {
  element.spellcheck = false;
  return {
    element,
    read: () => (element.value === "" ? undefined : decode(element.value)),
    write: (given) => (element.value = encode(given)),
  };
}

/** @type {(schema: Json, required: boolean) => Field} */
function number({ type, minimum, maximum }, required) {
  const limits = { min: text(minimum), max: text(maximum), step: type === "integer" ? "1" : "any" };
  const element = h("input", { type: "number", required, ...limits });
  return typed(element, (digits) => (/^-?[1-9]\d+$/.test(digits) ? parse(digits) : Number(digits)));
}

/** @type {(name: string, schema: Json, required: boolean, complete?: Complete) => Field} */
function string(name, { format }, required, complete) {
  const placeholder = format === "date-time" ? "2026-07-28T09:30:00Z" : "";
  const type = Object.hasOwn(INPUT_TYPES, text(format)) ? INPUT_TYPES[format] : "text";
  const element =
    format || complete
      ? h("input", { type, placeholder, required: required && !!format, autocomplete: "off" })
      : h("textarea", { className: "line", rows: 1 });
  if (complete) suggest(element, (start) => complete(name, start));
  const field = typed(element, (value) => value);
  // An empty string is a string.
  return { ...field, read: () => field.read() ?? (required ? "" : undefined) };
}

/** @type {(input: HTMLInputElement | HTMLTextAreaElement, complete: (typed: string) => Promise<unknown[]>) => void} */
function suggest(input, complete) {
  const list = h("datalist", { id: `field${++lastId}` });
  let timer = 0;
  input.setAttribute("list", list.id);
  input.oninput = input.onfocus = () => {
    input.after(list);
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const values = await complete(input.value).catch(() => []);
      list.replaceChildren(...values.slice(0, 100).map((value) => new Option(text(value))));
    }, 150);
  };
}

/** @type {(name: string, schema: Json, required: boolean, place: Place) => Field} */
function control(name, schema, required, place) {
  const { type } = schema;
  const single = choices(schema);
  const multiple = type === "array" && choices(plain(schema.items, place.root));
  if (single) return oneOf(single, required);
  if (multiple) return manyOf(multiple, required);
  if (type === "boolean") {
    const both = [true, false].map((value) => ({ value, label: value ? "Yes" : "No" }));
    return required ? checkbox() : oneOf(both, false);
  }
  if (type === "number" || type === "integer") return number(schema, required);
  if (type === "string") return string(name, schema, required, place.complete);
  if (required && isObject(schema.properties) && place.depth < DEEPEST && place.budget.fields > 0) {
    return members(schema, { ...place, depth: place.depth + 1 });
  }
  const placeholder = type === "array" ? "[ ]" : type === "object" ? "{ }" : "JSON";
  const decode = (/** @type {string} */ json) => {
    try {
      return parse(json);
    } catch (cause) {
      throw new Error(`${name} is not JSON: ${/** @type {Error} */ (cause).message}`, { cause });
    }
  };
  return typed(h("textarea", { className: "mono", required, placeholder }), decode, pretty);
}

/** @type {(name: string, schema: Json, required: boolean, field: Field) => HTMLElement} */
function labelled(name, schema, required, { element }) {
  const id = (element.id = `field${++lastId}`);
  const label = h("label", { htmlFor: id, id: `${id}-label` }, text(schema.title) || name);
  const hint = h("p", { className: "hint", id: `${id}-hint` }, text(schema.description));
  if (element instanceof HTMLDivElement) element.role = "group";
  element.setAttribute("aria-labelledby", label.id);
  element.setAttribute("aria-describedby", hint.id);
  const kind = [schema.format ?? schema.type, !required && "optional"].filter(Boolean).map(text);
  return h(
    "div",
    "field",
    h("div", "bar", label, h("span", "hint", kind.join(", "))),
    element,
    hint,
  );
}

/**
 * The fields of an object.
 * @type {(schema: Json, place: Place) => Field}
 */
export function members(schema, place) {
  const element = h("div", "fields");
  const fields = Object.entries(isObject(schema.properties) ? schema.properties : {}).map(
    ([name, given]) => {
      const member = plain(given, place.root);
      const required = array(schema.required).includes(name);
      place.budget.fields--;
      const field = control(name, member, required, place);
      if ((member.default ?? null) !== null) field.write(member.default);
      element.append(labelled(name, member, required, field));
      return { name, field };
    },
  );
  return {
    element,
    read() {
      const all = fields.map(({ name, field }) => [name, field.read()]);
      return Object.fromEntries(all.filter(([, value]) => value !== undefined));
    },
    write(given) {
      const values = new Map(Object.entries(isObject(given) ? given : {}));
      for (const { name, field } of fields) field.write(values.get(name));
    },
  };
}
