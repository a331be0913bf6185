// What a view may ask of its host. A view for a question cannot reach the server at all.

import { connection, start } from "../backend.js";
import { button, disclosure, h, outsideLink, webAddress } from "../dom.js";
import { array, isObject, jsonBlock, text } from "../json.js";

/**
 * @typedef {import("../json.js").Json} Json
 * @typedef {import("./view.js").View} View
 * @typedef {Record<string, (view: View, params: Json) => Json | Promise<Json>>} Methods
 */

/** The bridge has a version of its own, whatever revision the server speaks. */
const BRIDGE_VERSION = "2026-01-26";
const MOST_CALLS = 32;

/** @type {Methods} */
const FOR_ALL = {
  ping: () => ({}),

  "ui/initialize"(view, { appCapabilities }) {
    view.declared = isObject(appCapabilities) ? appCapabilities : {};
    const said = { text: {}, image: {}, audio: {}, structuredContent: {} };
    const byPurpose = view.tool
      ? { serverTools: {}, serverResources: {}, message: said, updateModelContext: said }
      : { elicitation: {} };
    return {
      protocolVersion: BRIDGE_VERSION,
      hostInfo: { name: "rondo-inspector", version: connection.launch?.version },
      hostCapabilities: { openLinks: {}, logging: {}, sandbox: view.granted, ...byPurpose },
      hostContext: view.context(),
    };
  },

  "ui/request-display-mode"(view, { mode }) {
    const offered = view.context().availableDisplayModes;
    const taken = array(view.declared?.availableDisplayModes ?? offered);
    if (offered.includes(mode) && taken.includes(mode)) view.display(mode);
    return { mode: view.displayMode };
  },

  "ui/open-link"(view, params) {
    const url = webAddress(params.url);
    if (!url) throw new Error("Only http and https links are opened");
    if (view.notes.querySelector(".link")) throw new Error("Another link is waiting for the user");
    const note = h("div", "bar link", "It asks to open", h("code", "grow", url.href));
    view.notes.append(note);
    return new Promise((resolve, reject) => {
      const refuse = () => reject(new Error("The user did not open the link"));
      note.append(
        outsideLink(url, "Open", () => setTimeout(resolve, 0, {})),
        button("Dismiss", refuse),
      );
    }).finally(() => note.remove());
  },
};

/** @type {Methods} */
const FOR_TOOLS = {
  // Only the members that are named here go on, so a view cannot send answers or state.
  "tools/call": (view, { name, arguments: args }) =>
    relay(view, { viewCall: { name: text(name), arguments: args ?? {} } }),
  "resources/read": (view, { uri }) =>
    relay(view, { request: { method: "resources/read", params: { uri } } }),
  "resources/list": (view, { cursor }) =>
    relay(view, { request: { method: "resources/list", params: { cursor } } }),
  "ui/message": (view, params) => showLatest(view, "message", "Its message to the chat", params),
  "ui/update-model-context": (view, params) =>
    showLatest(view, "context", "Its context for the model", params),
};

/** @type {(view: View, work: Json) => Promise<Json>} */
function relay(view, work) {
  if (view.jobs.size >= MOST_CALLS) throw new Error(`A view may have ${MOST_CALLS} requests open`);
  const job = start(work);
  view.jobs.add(job);
  return job.done.finally(() => view.jobs.delete(job));
}

/**
 * There is no model here, so what was meant for one is shown.
 * @type {(view: View, kind: string, label: string, params: Json) => Json}
 */
function showLatest(view, kind, label, params) {
  view.notes.querySelector(`.${kind}`)?.remove();
  view.notes.append(
    h(
      "div",
      kind,
      disclosure(label, () => jsonBlock(params)),
    ),
  );
  return {};
}

/** @type {(view: View, method: string, params: Json) => Promise<Json>} */
export async function serve(view, method, params) {
  const methods = view.tool ? { ...FOR_ALL, ...FOR_TOOLS } : FOR_ALL;
  if (Object.hasOwn(methods, method)) return methods[method](view, params);
  throw Object.assign(new Error(`This view cannot ask for ${text(method)}`), { code: -32601 });
}
