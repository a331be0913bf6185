// Uses `rondo serve --write` with an official TypeScript client, and prints what happened as JSON.
// usage: files-client.mjs 1|2 legacy|modern URL
import { connect } from "./official-client.mjs";

const [major, era, url] = process.argv.slice(2);
let asked = 0;
const { client, revision, call } = await connect(major, era, [url], () => {
  asked += 1;
  return { action: "accept", content: { approve: true } };
});

const { tools } = await client.listTools();
const resources = (await client.listResources()).resources.filter(({ uri }) => /^file:/.test(uri));
const { resourceTemplates } = await client.listResourceTemplates();
const { completion } = await client.complete({
  ref: { type: "ref/resource", uri: resourceTemplates[0].uriTemplate },
  argument: { name: "path", value: "my" },
});
const [{ uri, name: path }] = resources;
const { contents } = await client.readResource({ uri });
await call({ name: "edit_file", arguments: { path, edits: [{ oldText: "two", newText: "2" }] } });
const after = await call({ name: "read_text_file", arguments: { path, tail: 1 } });
const hidden = await call({ name: "read_text_file", arguments: { path: ".env" } });

console.log(
  JSON.stringify({
    revision,
    tools: tools.length,
    names: resources.map((resource) => resource.name),
    completed: completion.values,
    before: contents[0].text,
    asked,
    after: after.structuredContent.content,
    hidden: hidden.isError,
  }),
);
await client.close();
