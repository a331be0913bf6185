import { createInterface } from "node:readline";

/** Prints the issuer's URL, and then answers each `[name, argument]` on stdin until it ends. */
export async function takeOrders(issuer, orders) {
  const say = (value) => process.stdout.write(JSON.stringify(value ?? null) + "\n");
  say(issuer);
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, argument] = JSON.parse(line);
    say(await orders[name](argument));
  }
  process.exit(0);
}
