// Sorts messages into groups: a call with all its rounds, one request, or one view's bridge.

import { emit, on, onlyCall, workOf } from "../backend.js";
import { isObject, text, tryParse } from "../json.js";
import { command } from "./command.js";

/**
 * @typedef {import("../json.js").Json} Json
 * @typedef {object} Message
 * @property {Group} group
 * @property {number} at
 * @property {boolean} sent
 * @property {string} text As it was on the wire.
 * @property {string} label
 * @property {boolean} isBad
 * @property {number} [took] Since the request that it answers.
 *
 * @typedef {object} Group
 * @property {string} title
 * @property {number} at
 * @property {Message[]} messages
 * @property {"busy" | "good" | "bad" | "note" | "bridge"} state
 * @property {boolean} isOpen
 * @property {number} rounds
 * @property {number} [took]
 * @property {string} [method] Whose requests are its rounds.
 * @property {number} [job]
 * @property {boolean} [isTask]
 * @property {() => string} [command]
 */

const MOST_MESSAGES = 50_000;
const MOST_CHARACTERS = 128 << 20;
const SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId";

/** @type {{groups: Group[], messages: number, characters: number}} */
export const timeline = { groups: [], messages: 0, characters: 0 };

/** By job, or by `view N`. @type {Map<unknown, Group>} */
const owned = new Map();
/** The requests that wait for an answer. @type {Map<string, Message>} */
const waiting = new Map();

/** @type {(title: string, at: number, state: Group["state"], more?: Partial<Group>) => Group} */
function newGroup(title, at, state, more) {
  return { title: title.slice(0, 200), at, state, messages: [], isOpen: false, rounds: 0, ...more };
}

/** @type {(method: unknown, params: any) => string} */
const titleOf = (method, params) => `${text(method)} ${text(params?.name ?? params?.uri)}`.trim();

/** @type {(job: number | undefined, at: number) => Group | undefined} */
function jobGroup(job, at) {
  const work = job === undefined ? undefined : workOf(job);
  if (job === undefined || !work || work.view || work.watch) return undefined;
  if (!owned.has(job)) {
    const implied = work.task ? "tasks/get" : work.skillFile ? "resources/read" : "tools/call";
    const method = (work.request ?? work.list)?.method ?? implied;
    const title = titleOf(method, work.request?.params ?? work.viewCall ?? work.skillFile);
    const more = { job, method: work.request || work.viewCall ? method : undefined };
    const group = newGroup(title, at, "busy", { ...more, command: command(work, job) });
    owned.set(job, Object.assign(group, { isOpen: method === "tools/call" }));
  }
  return owned.get(job);
}

function describe(/** @type {Json} */ { method, params, result, error }) {
  if (method === "notifications/progress")
    return `progress ${text(params?.message ?? params?.progress)}`;
  if (method !== undefined) {
    const answers = isObject(params?.inputResponses) && Object.keys(params.inputResponses);
    return answers ? `${text(method)} answers ${answers.join(", ")}` : titleOf(method, params);
  }
  if (error) return `error ${text(error.code)} ${text(error.message)}`;
  const asks = isObject(result?.inputRequests) ? Object.keys(result.inputRequests).join(", ") : "";
  const kind = result?.taskId
    ? `task ${text(result.status)}`
    : text(result?.resultType ?? result?.action);
  return result?.isError ? "tool error" : `${kind || "result"} ${asks}`;
}

/**
 * @param {Json} event
 * @param {string} channel Ids are apart for each channel and direction.
 * @param {Group} [owner]
 */
function record({ at, sent, text: raw }, channel, owner) {
  const parsed = tryParse(raw);
  const json = isObject(parsed) ? parsed : {};
  const { id, method, params } = json;
  const keyOf = (/** @type {boolean} */ sent, /** @type {unknown} */ id) =>
    `${channel} ${sent} ${JSON.stringify(id)}`;
  const isRequest = method !== undefined && id !== undefined;
  const answered = method === undefined ? waiting.get(keyOf(!sent, id)) : undefined;
  const about =
    method === "notifications/cancelled"
      ? waiting.get(keyOf(sent, params?.requestId))
      : waiting.get(keyOf(true, params?.progressToken ?? params?._meta?.[SUBSCRIPTION]));
  const label = (json.jsonrpc ? describe(json) : raw).slice(0, 200);
  const group =
    answered?.group ??
    owner ??
    (/progress|cancelled|acknowledged/.test(text(method)) ? about?.group : undefined) ??
    (isRequest && !sent && method !== "ping" ? jobGroup(onlyCall(), at) : undefined) ??
    newGroup(label, at, isRequest && method !== "subscriptions/listen" ? "busy" : "note");

  const isBad = !!(json.error || json.result?.isError) || !json.jsonrpc;
  const message = { group, at, sent, text: raw, label, isBad, took: answered && at - answered.at };
  if (isRequest) waiting.set(keyOf(sent, id), message);
  if (waiting.size > MOST_MESSAGES) waiting.delete(waiting.keys().next().value ?? "");
  if (answered) waiting.delete(keyOf(!sent, id));
  if (answered && group.state === "busy" && !group.job) {
    Object.assign(group, { state: isBad ? "bad" : "good", took: message.took });
  }
  if (sent && isRequest && method === group.method) group.rounds++;
  if (method === "notifications/message" && channel === "wire")
    emit("log", { ...params, at, job: null });
  add(message);
}

function add(/** @type {Message} */ message) {
  if (message.group.messages.push(message) === 1) timeline.groups.push(message.group);
  timeline.messages++;
  timeline.characters += message.text.length;
  if (timeline.messages > MOST_MESSAGES || timeline.characters > MOST_CHARACTERS) forget(0.9);
  emit("timeline");
}

/** Drops the oldest messages, until this share of the limits is left. */
export function forget(/** @type {number} */ share) {
  const isOver = () =>
    timeline.messages > MOST_MESSAGES * share || timeline.characters > MOST_CHARACTERS * share;
  for (const { messages } of timeline.groups) {
    let count = 0;
    for (; count < messages.length && isOver(); timeline.messages--) {
      timeline.characters -= messages[count++].text.length;
    }
    messages.splice(0, count);
  }
  timeline.groups = timeline.groups.filter(({ messages }) => messages.length);
}

/** @type {(at: number, label: string, isBad: boolean) => void} */
function note(at, label, isBad) {
  const group = newGroup(label, at, isBad ? "bad" : "note");
  add({ group, at, sent: false, text: label, label, isBad });
}

on("wire", (event) => record(event, "wire", jobGroup(event.job ?? undefined, event.at)));
on("bridge", (event) => {
  const key = `view ${event.view}`;
  if (!owned.has(key)) owned.set(key, newGroup(`view ${event.uri}`, event.at, "bridge"));
  record(event, key, owned.get(key));
});
// A task's polls would push everything else out of sight.
on("task", ({ job }) => {
  const group = owned.get(job);
  if (group && !group.isTask) Object.assign(group, { isTask: true, isOpen: false });
});
on("http", ({ at, method, status }) => note(at, `HTTP ${status} to a ${method}`, true));
on("missed", ({ at, count }) => note(at, `${count} events came too fast, and were left out`, true));
on("ended", ({ job, at, error, result }) => {
  const group = owned.get(job);
  owned.delete(job);
  owned.delete(`view ${job}`);
  if (!group) return;
  group.state = error?.cancelled ? "note" : error || result?.isError ? "bad" : "good";
  group.took = Math.max(at - group.at, 0);
  emit("timeline");
});
on("closed", ({ at }) => {
  for (const { group } of waiting.values()) if (group.state === "busy") group.state = "note";
  waiting.clear();
  note(at, "The connection ended", false);
});
