// Tools: a form for the arguments, and the view that shows each call.

import { pane, serverCatalogue } from "../catalogue.js";
import { badge } from "../dom.js";
import { schemaForm } from "../form/form.js";
import { array, text } from "../json.js";
import { runs } from "../runs.js";
import { isOn } from "../switches.js";
import { View } from "../views/view.js";

/** @typedef {import("../json.js").Json} Json */

const viewOf = (/** @type {Json} */ { _meta }) =>
  text(_meta?.ui?.resourceUri ?? _meta?.["ui/resourceUri"]);

function tags(/** @type {Json} */ tool) {
  const visibility = tool._meta?.ui?.visibility;
  return [
    !!viewOf(tool) && badge("view", "accent"),
    visibility && !array(visibility).includes("model") && badge("app only"),
  ];
}

function hints(/** @type {Json} */ { annotations }) {
  return [
    annotations?.readOnlyHint === true && badge("read-only", "good"),
    annotations?.destructiveHint === true && badge("destructive", "warn"),
    annotations?.idempotentHint === true && badge("idempotent"),
    annotations?.openWorldHint === true && badge("open world"),
  ];
}

/**
 * However soon the call ends, the view hears of it only once it is ready, and of its input first.
 * @type {(tool: Json, args: Json, done: Promise<any>) => View}
 */
function toolView(tool, args, done) {
  const view = new View(viewOf(tool), { tool });
  async function tell() {
    await view.ready;
    view.notify("ui/notifications/tool-input", { arguments: args });
    await done.then(
      (result) => view.notify("ui/notifications/tool-result", result),
      ({ message }) => view.notify("ui/notifications/tool-cancelled", { reason: message }),
    );
  }
  tell().catch((error) => view.giveUp(error));
  return view;
}

export const toolsSection = () =>
  serverCatalogue({
    title: "Tools",
    capability: "tools",
    lists: [{ method: "tools/list", key: "tools" }],
    key: (tool) => text(tool.name),
    tags,
    open(item) {
      const calls = runs();
      return pane(item, calls, (tool) => {
        function onSubmit(/** @type {Json} */ args) {
          const request = { method: "tools/call", params: { name: tool.name, arguments: args } };
          const hasView = viewOf(tool) && isOn("Views");
          calls.add({ request }, hasView ? (done) => toolView(tool, args, done) : undefined);
        }
        const memory = `tool ${text(tool.name)}`;
        const body = [schemaForm({ schema: tool.inputSchema, action: "Call", onSubmit, memory })];
        return { tags: [...hints(tool), ...tags(tool)], body };
      });
    },
  });
