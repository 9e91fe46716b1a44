"""The four model APIs on the wire: a request as a `Turn`, and a reply as a whole body and as events."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50  # What every reply claims to have used.


@dataclass
class Turn:
    system: str = ""
    messages: list = field(default_factory=list)  # (role, text), without the tool traffic.
    results: list = field(default_factory=list)  # The text of each tool result so far.
    tools: list = field(default_factory=list)

    @property
    def text(self):
        """All that the model was told, tool results aside."""
        return "\n".join([self.system, *(text for _, text in self.messages)])

    def add(self, role, content):
        if role in ("system", "developer"):
            self.system += _text(content) + "\n"
        elif text := _text(content):
            self.messages.append(("assistant" if role == "model" else role, text))


class ToolUse(NamedTuple):
    name: str
    arguments: object  # A dict, or text for a free-form tool.


def _text(content):
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def _id(prefix):
    return f"{prefix}_{os.urandom(8).hex()}"


def _read_anthropic(body):
    turn = Turn(_text(body.get("system")), tools=[tool["name"] for tool in body.get("tools", [])])
    for message in body["messages"]:
        content = message["content"]
        turn.add(message["role"], content)
        if isinstance(content, list):
            turn.results += [_text(part.get("content")) for part in content if part["type"] == "tool_result"]
    return turn


def _answer_anthropic(reply, model):
    if isinstance(reply, str):
        block, stop = {"type": "text", "text": reply}, "end_turn"
        opening, delta = {**block, "text": ""}, {"type": "text_delta", "text": reply}
    else:
        block = {"type": "tool_use", "id": _id("toolu"), "name": reply.name, "input": reply.arguments}
        opening, stop = {**block, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model, "stop_sequence": None}
    start = {**head, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    return {**head, "content": [block], "stop_reason": stop, "usage": usage}, [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def _read_responses(body):
    """A tool inside a namespace is named `namespace.tool`."""
    turn = Turn(body.get("instructions") or "")
    for tool in body.get("tools", []):
        if tool["type"] == "namespace":
            turn.tools += [f"{tool['name']}.{inner['name']}" for inner in tool["tools"]]
        else:
            turn.tools.append(tool.get("name", tool["type"]))
    items = body["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type", "").endswith("call_output"):
            turn.results.append(_text(item["output"]))
        elif "role" in item:
            turn.add(item["role"], item.get("content"))
    return turn


def _answer_responses(reply, model):
    item, deltas = {"id": _id("item"), "status": "completed"}, []
    if isinstance(reply, str):
        part = {"type": "output_text", "text": reply, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        opening = {**item, "content": []}
        where = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        deltas = [{"type": "response.output_text.delta", **where, "delta": reply}]
    else:
        namespace, _, name = reply.name.rpartition(".")
        item |= {"call_id": _id("call"), "name": name, **({"namespace": namespace} if namespace else {})}
        if isinstance(reply.arguments, str):
            item |= {"type": "custom_tool_call", "input": reply.arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(reply.arguments)}
        opening = item
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    head = {"id": _id("resp"), "object": "response", "created_at": 0, "model": model}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": opening},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _read_chat(body):
    turn = Turn(tools=[tool[tool["type"]]["name"] for tool in body.get("tools", [])])
    for message in body["messages"]:
        if message["role"] == "tool":
            turn.results.append(_text(message["content"]))
        else:
            turn.add(message["role"], message.get("content"))
    return turn


def _answer_chat(reply, model):
    message, stop = {"role": "assistant", "content": reply}, "stop"
    if not isinstance(reply, str):
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
        message, stop = {**message, "content": None, "tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    chunk = {"id": _id("chatcmpl"), "object": "chat.completion.chunk", "created": 0, "model": model}
    choice = {"index": 0, "message": message, "finish_reason": stop}
    return {**chunk, "object": "chat.completion", "choices": [choice], "usage": usage}, [
        {**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}]},
        {**chunk, "choices": [], "usage": usage},
        "[DONE]",
    ]


def _read_gemini(body):
    turn = Turn(_text(body.get("systemInstruction", {}).get("parts")))
    for tool in body.get("tools", []):
        turn.tools += [function["name"] for function in tool.get("functionDeclarations", [])]
    for content in body["contents"]:
        turn.add(content.get("role", "user"), content["parts"])
        responses = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
        turn.results += ["\n".join(map(str, response["response"].values())) for response in responses]
    return turn


def _answer_gemini(reply, model):
    part = {"text": reply}
    if not isinstance(reply, str):
        part = {"functionCall": {"name": reply.name, "args": reply.arguments}}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    usage["totalTokenCount"] = INPUT_TOKENS + OUTPUT_TOKENS
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    whole = {"candidates": [candidate], "usageMetadata": usage}
    return whole, [whole]


class Format(NamedTuple):
    read: Callable
    answer: Callable


_BY_PATH_END = {
    "/messages": Format(_read_anthropic, _answer_anthropic),
    "/responses": Format(_read_responses, _answer_responses),
    "/chat/completions": Format(_read_chat, _answer_chat),
    "generatecontent": Format(_read_gemini, _answer_gemini),
}


def format_of(path):
    route = path.partition("?")[0].lower()
    return next((wire for end, wire in _BY_PATH_END.items() if route.endswith(end)), None)
