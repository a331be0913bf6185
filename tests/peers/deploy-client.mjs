// Calls `deploy` with an official TypeScript client, and prints what happened as JSON.
// usage: deploy-client.mjs 1|2 legacy|modern SERVICE (URL | COMMAND [ARG...])
import { connect } from "./official-client.mjs";

const [major, era, service, ...target] = process.argv.slice(2);
const [asked, progress] = [[], []];
// Version 2 adds a report of its own for each round, with no total.
const options = { onprogress: (report) => report.total && progress.push(report.progress) };

function answer({ params }) {
  const fields = Object.keys(params.requestedSchema.properties);
  asked.push(fields);
  const content = fields.includes("percent") ? { percent: 25 } : { ok: true, strategy: "canary" };
  return { action: "accept", content };
}

const { client, revision, call } = await connect(major, era, target, answer);
const result = await call({ name: "deploy", arguments: { service } }, options);
console.log(JSON.stringify({ revision, asked, progress, text: result.content[0].text }));
await client.close();
