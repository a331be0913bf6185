// JSON in and out of the page, with long integers kept exact.

import { button, h } from "./dom.js";

/** @typedef {Record<string, any>} Json */

const SHOWN_CHARACTERS = 50_000;
const TOKENS = /("(?:[^"\\]|\\.)*")(:?)|\b(?:true|false|null)\b|-?\d[\d.eE+-]*/g;

/** @type {{rawJSON?: (text: string) => unknown}} */
const { rawJSON } = /** @type {any} */ (JSON);

/** @type {(text: string) => any} */
export function parse(text) {
  if (!rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  /** @type {(key: string, value: any, context?: any) => unknown} */
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? rawJSON(context.source) : value;
  return JSON.parse(text, exact);
}

/** The value of `text`, or `undefined` if it is not JSON. */
export function tryParse(/** @type {string} */ text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

export const pretty = (/** @type {unknown} */ value) => JSON.stringify(value, null, 2) ?? "";

/** Whatever a server put where a string belongs. */
export const text = (/** @type {unknown} */ value) =>
  typeof value === "string" ? value : (JSON.stringify(value ?? undefined) ?? "");

/** @type {(value: unknown) => any[]} */
export const array = (value) => (Array.isArray(value) ? value : []);

/**
 * @param {unknown} value
 * @returns {value is Json}
 */
export const isObject = (value) => typeof value === "object" && !!value && !Array.isArray(value);

/**
 * Shows the start of a long text, and the rest on request.
 * @param {string} whole
 * @param {(part: string) => Node | string} [render]
 */
export function textBlock(whole, render = (part) => part) {
  const block = h("pre", "", render(whole.slice(0, SHOWN_CHARACTERS)));
  if (whole.length > SHOWN_CHARACTERS) {
    const label = `Show all ${whole.length.toLocaleString()} characters`;
    block.append(
      "…\n",
      button(label, () => block.replaceChildren(whole)),
    );
  }
  return block;
}

export const jsonBlock = (/** @type {unknown} */ value) => textBlock(pretty(value), highlight);

function highlight(/** @type {string} */ json) {
  const coloured = new DocumentFragment();
  let end = 0;
  for (const { 0: token, 1: string, 2: colon, index } of json.matchAll(TOKENS)) {
    const kind = colon ? "key" : string ? "string" : "literal";
    coloured.append(json.slice(end, index), h("span", kind, token));
    end = index + token.length;
  }
  coloured.append(json.slice(end));
  return coloured;
}
