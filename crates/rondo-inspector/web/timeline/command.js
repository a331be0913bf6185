// Writes a call as the `rondo call` that repeats it, for a POSIX shell.

import { connection, on } from "../backend.js";
import { isObject, text } from "../json.js";

/** @typedef {import("../json.js").Json} Json */

const MOST_CALLS = 1000;

/** The flags for each job's answers. @type {Map<number, string[]>} */
const answers = new Map();

function flagsOf(/** @type {number} */ job) {
  if (!answers.has(job)) answers.set(job, []);
  if (answers.size > MOST_CALLS) answers.delete(answers.keys().next().value ?? job);
  return answers.get(job) ?? [];
}

on("answered", ({ job, key, answer }) => {
  const flags = flagsOf(job);
  const value = answer.action === "accept" && answer.content ? text(answer.content) : answer.action;
  flags.push(`--answer=${key ?? flags.length + 1}=${value}`);
});

/** Control characters are spelled out, since a terminal would act on them while they are pasted. */
function quote(/** @type {string} */ word) {
  if (/^[\w@+:,./-][\w@+:,./=-]*$/.test(word)) return word;
  if (!/\p{Cc}/u.test(word)) return `'${word.replaceAll("'", "'\\''")}'`;
  const octal = (/** @type {string} */ mark) =>
    [...new TextEncoder().encode(mark)]
      .map((byte) => `\\${byte.toString(8).padStart(3, "0")}`)
      .join("");
  return `$'${word.replace(/[\p{Cc}'\\]/gu, octal)}'`;
}

/**
 * Gives nothing for work that is no tool call, or whose name would be read as an option.
 * @type {(work: Json | undefined, job: number) => (() => string) | undefined}
 */
export function command(work, job) {
  const call = work?.request?.method === "tools/call" ? work.request.params : work?.viewCall;
  if (typeof call?.name !== "string" || call.name.startsWith("-")) return undefined;
  const { revision, serverArguments = [] } = connection.launch ?? {};
  const args =
    isObject(call.arguments) && Object.keys(call.arguments).length ? [text(call.arguments)] : [];
  const flags = flagsOf(job);
  const server = [...(revision ? ["--revision", revision] : []), ...serverArguments];
  return () => ["rondo", "call", call.name, ...args, ...flags, ...server].map(quote).join(" ");
}
