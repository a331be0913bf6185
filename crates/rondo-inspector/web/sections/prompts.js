// Prompts, with the server's suggestions for their arguments.

import { connection, request } from "../backend.js";
import { pane, serverCatalogue } from "../catalogue.js";
import { schemaForm } from "../form/form.js";
import { array, isObject, text } from "../json.js";
import { runs } from "../runs.js";

/** @typedef {import("../json.js").Json} Json */

/**
 * A form of strings, as prompts and templates take them.
 * @param {Json} ref What the server completes.
 * @param {Json[]} args
 * @param {string} action
 * @param {(values: Json) => unknown} onSubmit
 */
export function stringsForm(ref, args, action, onSubmit) {
  const field = (/** @type {Json} */ { name, title, description }) => [
    name,
    { type: "string", title, description },
  ];
  const schema = {
    properties: Object.fromEntries(args.map(field)),
    required: args.filter(({ required }) => required).map(({ name }) => name),
  };
  /** @type {Json} */
  const typed = {};
  /** @type {import("../form/fields.js").Complete} */
  async function suggest(name, value) {
    const context = {
      arguments: { ...Object.assign(typed, { [name]: value }), [name]: undefined },
    };
    const answer = await request("completion/complete", {
      ref,
      argument: { name, value },
      context,
    });
    return array(answer.completion?.values);
  }
  const complete = connection.server?.capabilities.completions && suggest;
  return schemaForm({ schema, action, onSubmit, complete, memory: text(ref) });
}

export const promptsSection = () =>
  serverCatalogue({
    title: "Prompts",
    capability: "prompts",
    lists: [{ method: "prompts/list", key: "prompts" }],
    key: (prompt) => text(prompt.name),
    open(item) {
      const gets = runs();
      return pane(item, gets, ({ name, arguments: args }) => {
        const get = (/** @type {Json} */ values) =>
          gets.add({ request: { method: "prompts/get", params: { name, arguments: values } } });
        const ref = { type: "ref/prompt", name };
        return { body: [stringsForm(ref, array(args).filter(isObject), "Get", get)] };
      });
    },
  });
