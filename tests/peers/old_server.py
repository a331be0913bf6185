"""A server of 2025-11-25 on stdio that keeps state in its process, runs each call on a thread of its
own, and asks with direct requests. With the argument `roots` it asks for roots when it starts."""

import itertools
import json
import os
import queue
import sys
import threading

seen, roots, waiting, ids = [], [], {}, itertools.count()
released, writing = threading.Event(), threading.Lock()
FORM = {"type": "object", "properties": {"name": {"type": "string"}}}


def write(line):
    with writing:
        print(line, flush=True)


def send(**message):
    write(json.dumps({"jsonrpc": "2.0"} | message))


def start(method, params):
    key = f"q{next(ids)}"
    response = waiting[key] = queue.Queue()
    send(id=key, method=method, params=params)
    return response


def ask(*messages):
    """Asks all at once, and gives the name in each answer."""
    forms = [{"message": message, "requestedSchema": FORM} for message in messages]
    responses = [pending.get() for pending in [start("elicitation/create", f) for f in forms]]
    return [response["result"]["content"]["name"] for response in responses]


def ask_for_roots():
    response = start("roots/list", {}).get()
    roots[:] = response.get("result", {}).get("roots", [])


def crash():
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(7)


def notify(notifications):
    for method, params in notifications:
        send(method=method, params=params)


TOOLS = {
    "ask": lambda about: ask(f"Who is {about}?")[0],
    "ask_blindly": lambda: ask("Who?")[0],
    "ask_in_turn": lambda: ask("First?") + ask("Second?"),
    "ask_together": lambda: ask("First?", "Second?"),
    "ask_then_wait": lambda: [ask("Who?")[0], released.wait()],
    "request": lambda method, params: start(method, params).get(),
    "wait": released.wait,
    "release": released.set,
    "notify": notify,
    "notify_later": lambda notifications: threading.Timer(0.2, notify, [notifications]).start(),
    "pid": os.getpid,
    "seen": lambda: list(seen),
    "roots": lambda: roots,
    "crash": crash,
    "dotted.name": lambda: "dotted",
    "dotted_name": lambda: "plain",
    "long" * 20: lambda: "long",
}
HEADED = {"type": "object", "properties": {"about": {"type": "string", "x-mcp-header": "About"}}}


def call(key, params):
    name, arguments = params["name"], params.get("arguments", {})
    if name == "verbatim":
        if "form" in arguments:
            response = waiting["form"] = queue.Queue()
            head = '"jsonrpc":"2.0","id":"form","method":"elicitation/create"'
            write(f'{{{head},"params":{arguments["form"]}}}')
            response.get()
        return write(f'{{"jsonrpc":"2.0","id":{json.dumps(key)},{arguments["json"]}}}')
    if name == "progress":
        token = params["_meta"]["progressToken"]
        notify([("notifications/progress", {"progressToken": token} | arguments)])
        return send(id=key, result={"content": []})
    try:
        value, failed = TOOLS[name](**arguments), False
    except KeyError:
        value, failed = "no answer", True
    send(
        id=key, result={"content": [{"type": "text", "text": json.dumps(value)}], "isError": failed}
    )


def result(method, params):
    if method == "initialize":
        changing = {"listChanged": True, "subscribe": True}
        return {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": changing, "resources": changing, "logging": {}, "odd": {}},
            "serverInfo": {"name": "old", "version": "1"},
            "instructions": "Be kind.",
            "odd": 1,
            "_meta": {"odd": 2},
        }
    if method == "tools/list":
        schemas = {name: {"type": "object"} for name in TOOLS} | {"ask": HEADED}
        return {"tools": [{"name": name, "inputSchema": it} for name, it in schemas.items()]}
    if method == "resources/list":
        return {"resources": [{"uri": "old://pid", "name": "pid"}]}
    if method == "resources/read" and params["uri"] == "old://pid":
        return {"contents": [{"uri": "old://pid", "text": str(os.getpid())}]}
    if method in ("resources/subscribe", "resources/unsubscribe", "logging/setLevel"):
        return {}
    return {"params": params} if method == "example/echo" else None


for line in sys.stdin:
    seen.append(line.strip())
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if method is None:
        waiting.pop(message["id"]).put(message)
    elif method == "tools/call":
        threading.Thread(target=call, args=(message["id"], params), daemon=True).start()
    elif "id" not in message:
        if "roots" in sys.argv and method.endswith(("initialized", "roots/list_changed")):
            threading.Thread(target=ask_for_roots, daemon=True).start()
    elif (found := result(method, params)) is not None:
        send(id=message["id"], result=found)
    else:
        send(id=message["id"], error={"code": -32601, "message": "Unknown method"})
