"""A stdio MCP server with one tool, `echo`, which also tells the client's name and $TINY_NOTE."""

import json
import os
import sys

ECHO = {
    "name": "echo",
    "description": "Repeat a text.",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}},
}


def serve():
    client = None
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params", {})
        if method == "initialize":
            client = params["clientInfo"]["name"]
            server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tiny", "version": "1"}}
            reply = {"result": {"protocolVersion": params["protocolVersion"], **server}}
        elif method == "tools/list":
            reply = {"result": {"tools": [ECHO]}}
        elif method == "tools/call":
            text = f"echo={params['arguments']['text']}; note={os.environ.get('TINY_NOTE')}; client={client};"
            reply = {"result": {"content": [{"type": "text", "text": text}]}}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve()
