// The host's own way to answer each kind of question.

import { message } from "../content.js";
import { button, disclosure, h, notice, outsideLink, webAddress } from "../dom.js";
import { schemaForm } from "../form/form.js";
import { array, jsonBlock, text, textBlock } from "../json.js";

/**
 * @typedef {import("../json.js").Json} Json
 * @typedef {(answer: Json | null) => Promise<void>} Reply
 * @typedef {(params: Json, reply: Reply) => HTMLElement} Body
 */

/** @type {Body} */
export const formBody = ({ requestedSchema: schema }, reply) =>
  schemaForm({
    schema,
    action: "Accept",
    onSubmit: (content) => reply({ action: "accept", content }),
  });

/**
 * Shows the whole address, and touches it only when the user does.
 * @param {Json} params
 * @param {Reply} [reply] An old server can also name a page in an error, and then takes no answer.
 */
export function urlBody(params, reply) {
  const url = webAddress(params.url);
  if (!url) {
    return h(
      "div",
      "stack",
      textBlock(text(params.url)),
      notice("Only http and https pages are opened."),
    );
  }
  const accept = () => reply?.({ action: "accept" }).catch(() => {});
  return h(
    "div",
    "stack",
    h("p", "", "This opens a page at ", h("strong", "", url.host)),
    textBlock(url.href),
    url.host.includes("xn--") && notice("This name has letters that may imitate others.", "warn"),
    h(
      "div",
      "bar",
      outsideLink(url, reply ? "Open and accept" : "Open", accept),
      reply && button("Accept only", accept),
    ),
  );
}

/** @type {Body} */
export function samplingBody({ messages, systemPrompt, ...settings }, reply) {
  const properties = {
    text: { type: "string", title: "The model's reply" },
    model: { type: "string", title: "Model", default: "typed-in" },
    content: { title: "Content", description: "Blocks such as tool_use, in place of the text." },
    stopReason: { title: "Stop reason", enum: ["endTurn", "maxTokens", "stopSequence", "toolUse"] },
  };
  const onSubmit = (/** @type {Json} */ { text, content = { type: "text", text }, ...rest }) =>
    reply({ role: "assistant", content, ...rest });
  return h(
    "div",
    "stack",
    systemPrompt && message({ role: "system", content: { type: "text", text: systemPrompt } }),
    ...array(messages).map(message),
    disclosure("Settings", () => jsonBlock(settings)),
    schemaForm({ schema: { properties, required: ["text", "model"] }, action: "Reply", onSubmit }),
  );
}

/** @type {Body} */
export function rootsBody(_, reply) {
  const description = "A path or a file:// URI on each line. Shift+Enter starts a new one.";
  const schema = { properties: { roots: { type: "string", title: "Roots", description } } };
  function root(/** @type {string} */ line) {
    if (line.startsWith("file://")) return { uri: line };
    const path = /^[a-z]:/i.test(line) ? `/${line.replaceAll("\\", "/")}` : line;
    if (!path.startsWith("/")) throw new Error(`${line} is neither a full path nor a file:// URI.`);
    return { uri: `file://${encodeURI(path).replace(/[?#]/g, encodeURIComponent)}` };
  }
  const lines = (/** @type {unknown} */ typed) =>
    text(typed)
      .split("\n")
      .map((line) => line.trim());
  const onSubmit = (/** @type {Json} */ { roots }) =>
    reply({ roots: lines(roots).filter(Boolean).map(root) });
  return schemaForm({ schema, action: "Reply", onSubmit, memory: "roots" });
}
