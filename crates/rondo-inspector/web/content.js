// Shows the results of tools, prompts and resources.

import { badge, h } from "./dom.js";
import { array, isObject, jsonBlock, text, textBlock, tryParse } from "./json.js";

/** @typedef {import("./json.js").Json} Json */

/** @type {(label: string, ...children: import("./dom.js").Child[]) => HTMLElement} */
const captioned = (label, ...children) =>
  h("figure", "", h("figcaption", "hint", label), ...children);

/**
 * Bytes in base64. Only pictures and sound are shown, in elements that run no script.
 * @type {(data: unknown, type: unknown) => HTMLElement}
 */
function media(data, type) {
  const [essence = "", kind] = /^(image|audio)\/[\w.+-]+/.exec(text(type)) ?? [];
  const src = `data:${essence || "application/octet-stream"};base64,${text(data)}`;
  if (kind === "image") return h("img", { src, alt: `An image of type ${essence}` });
  if (kind === "audio") return h("audio", { src, controls: true });
  const bytes = Math.floor((text(data).replace(/=?=$/, "").length * 3) / 4);
  return h("a", { href: src, download: "resource" }, `Save ${bytes.toLocaleString()} bytes`);
}

function contents(/** @type {any} */ given) {
  const { uri, mimeType, text: body, blob } = given ?? {};
  const json = /json/.test(text(mimeType)) ? tryParse(text(body)) : undefined;
  const shown =
    body === undefined ? media(blob, mimeType) : json ? jsonBlock(json) : textBlock(text(body));
  return captioned([uri, mimeType].map(text).filter(Boolean).join(" · "), shown);
}

/** @type {(block: any) => HTMLElement} */
function content(block) {
  switch (block?.type) {
    case "text":
      return textBlock(text(block.text));
    case "image":
    case "audio":
      return captioned(text(block.mimeType), media(block.data, block.mimeType));
    case "resource":
      return contents(block.resource);
    case "resource_link":
      return h("p", "bar", badge("link"), text(block.name), h("code", "hint", text(block.uri)));
    default:
      return jsonBlock(block);
  }
}

/** A message of a prompt, or of a conversation with a model. */
export const message = (/** @type {any} */ given) =>
  captioned(text(given?.role), ...[given?.content].flat().map(content));

export function result(/** @type {unknown} */ given) {
  if (!isObject(given)) return jsonBlock(given);
  const { structuredContent: structured } = given;
  const parts = [
    ...array(given.content).map(content),
    ...array(given.contents).map(contents),
    ...array(given.messages).map(message),
    ...(structured === undefined ? [] : [captioned("Structured content", jsonBlock(structured))]),
  ];
  const element = h("div", "stack result", !parts.length && h("p", "hint", "No content."));
  for (const part of parts) element.append(part);
  return element;
}
