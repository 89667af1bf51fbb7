"""An MCP server on stdio. Its argument is the handshake that it knows."""

import json
import os
import sys

ERA = sys.argv[1]
tools = ["echo", "crash", "grow", "look"] + [f"filler_{n}" for n in range(int(os.environ.get("FILLERS", 0)))]
capabilities = {"tools": {"listChanged": True}, "prompts": {}, "resources": {}}
about = {"capabilities": capabilities, "instructions": os.environ.get("INSTRUCTIONS", "SERVER-INSTRUCTIONS")}
subscription = None


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def notify(method, **params):
    if subscription is not None:
        params["_meta"] = {"io.modelcontextprotocol/subscriptionId": subscription}
    send(method=method, params=params)


def call(name):
    if name == "crash":
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(1)
    if name == "grow":
        tools.append("grown")
        notify("notifications/tools/list_changed")
    padding = "x" * int(os.environ.get("PADDING", 0))
    return {"content": [{"type": "text", "text": f"{name} {os.environ.get('TOKEN')}{padding}"}]}


def describe(name):
    return {
        "name": name,
        "description": f"Does {name}. " * 20,
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": name == "look"},
    }


def answer(method, params):
    if method == "server/discover" and ERA == "current":
        return {"supportedVersions": ["2026-07-28"], **about}
    if method == "initialize" and ERA != "current":
        return {"protocolVersion": "2025-06-18", "serverInfo": {"name": "s", "version": "1"}, **about}
    if method == "tools/list":
        return {"tools": [describe(name) for name in tools]}
    if method == "tools/call":
        return call(params["name"])
    if method == "prompts/list":
        return {"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]}
    if method == "prompts/get":
        text = "Greet " + params["arguments"]["who"]
        return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
    if method == "resources/list":
        return {"resources": [{"uri": "memo://one", "name": "A memo"}]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": "THE-MEMO"}]}
    return None


for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    if method == "server/discover" and ERA == "brittle":
        sys.exit(1)
    if method == "subscriptions/listen":
        subscription = request["id"]
        notify("notifications/subscriptions/acknowledged", notifications=params["notifications"])
    elif (result := answer(method, params)) is not None:
        modern = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        send(id=request["id"], result={**result, **modern} if ERA == "current" else result)
    elif "id" in request:
        send(id=request["id"], error={"code": -32601, "message": "unknown"})
