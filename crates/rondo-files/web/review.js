// Shows the question's own message as a diff, so a host with this view and one without show the same.

/** @typedef {{sign: string, text: string, numbers: string[], other?: string}} Line */

/** @type {Record<string, string>} */
const KINDS = { "+": "added", "-": "removed", "@": "note", "\\": "note" };

const find = (/** @type {string} */ selector) =>
  /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {(diff: string[]) => Line[]} */
function parse(diff) {
  let [before, after] = [0, 0];
  return diff.map((line) => {
    const [sign, hunk] = [line[0], /^@@ -(\d+),\d+ \+(\d+)/.exec(line)];
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (KINDS[sign] === "note") return { sign, text: line, numbers: ["", "", ""] };
    const numbers = [sign === "+" ? "" : `${before++}`, sign === "-" ? "" : `${after++}`, sign];
    return { sign, text: line.slice(1), numbers };
  });
}

/** Where some lines give way to as many, tells each what it is to be compared with. */
function pair(/** @type {Line[]} */ lines) {
  const signs = lines.map(({ sign }) => sign).join("");
  for (const { index, 1: removed, 2: added } of signs.matchAll(/(-+)(\+*)/g)) {
    for (let at = 0; removed.length === added.length && at < added.length; at++) {
      const [old, now] = [lines[index + at], lines[index + removed.length + at]];
      [old.other, now.other] = [now.text, old.text];
    }
  }
}

/** The text of a line, with the part that differs from its counterpart marked. */
function marked(/** @type {Line} */ { text, other }) {
  if (other === undefined) return [text];
  const [own, theirs] = [[...text], [...other]];
  const most = Math.min(own.length, theirs.length);
  let [start, end] = [0, 0];
  while (start < most && own[start] === theirs[start]) start++;
  while (start + end < most && own.at(-1 - end) === theirs.at(-1 - end)) end++;
  const mark = document.createElement("mark");
  mark.append(own.slice(start, own.length - end).join(""));
  return [own.slice(0, start).join(""), mark, own.slice(own.length - end).join("")];
}

function show(/** @type {string} */ message) {
  const [heading, , ...diff] = message.split("\n");
  const lines = parse(diff);
  pair(lines);
  const body = document.createElement("tbody");
  for (const line of lines) {
    const row = body.appendChild(document.createElement("tr"));
    if (KINDS[line.sign]) row.className = KINDS[line.sign];
    for (const number of line.numbers) row.insertCell().append(number);
    row.insertCell().append(...marked(line));
  }
  find("h1").textContent = heading;
  find("table").replaceChildren(body);
  find("#diff").hidden = !lines.length;
  for (const sign of "+-") {
    const count = lines.filter((line) => line.sign === sign).length;
    find(`footer .${KINDS[sign]}`).textContent = count ? `${sign}${count}` : "";
  }
}

Reflect.get(globalThis, "rondo").connect({
  async question(/** @type {{message: string}} */ { message }) {
    show(message);
    const buttons = [...document.querySelectorAll("button")];
    const chosen = await new Promise((resolve) => {
      for (const button of buttons) {
        Object.assign(button, { disabled: false, onclick: () => resolve(button.id) });
      }
    });
    for (const button of buttons) button.disabled = true;
    return chosen === "approve"
      ? { action: "accept", content: { approve: true } }
      : { action: "decline" };
  },
});

export {};
