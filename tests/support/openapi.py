"""Checks a stand-in's traffic against the published descriptions that .ci/setup/openapi.sh installs."""

import functools
import json
import os
import re
from pathlib import Path

from jsonschema import Draft4Validator


@functools.cache
def published(name):
    """`github` or `adf`, as JSON Schema understands it."""
    return load(Path(os.environ["DMX_TEST_TOOLS"], "openapi", f"{name}.json"))


def load(path):
    def allow_null(node):
        if node.get("nullable") is True:
            return {"anyOf": [{"type": "null"}, {**node, "nullable": False}]}
        return node

    return json.loads(path.read_bytes(), object_hook=allow_null)


def mismatches(schema, value, components=None):
    errors = Draft4Validator({**schema, "components": components or {}}).iter_errors(value)
    return [f"{error.json_path}: {(error.context or [error])[-1].message[:300]}" for error in errors]


def violations(description, request, reply):
    """How one request and its reply depart from an OpenAPI description."""
    where = f"{request.method} {request.path}"
    if not (operation := _operation(description, request)):
        return [f"{where}: no such operation"]

    def resolve(node):
        if "$ref" not in node:
            return node
        return resolve(functools.reduce(dict.get, node["$ref"].split("/")[1:], description))

    def check(node, value):
        schema = resolve(node).get("content", {}).get("application/json", {}).get("schema")
        return mismatches(schema, value, description["components"]) if schema else []

    found = ["deprecated"] if operation.get("deprecated") else []
    parameters = {p["name"]: p for p in map(resolve, operation.get("parameters", [])) if p["in"] == "query"}
    for name, value in request.query.items():
        if name not in parameters:
            found.append(f"unknown parameter {name}")
            continue
        schema = parameters[name]["schema"]
        typed = {"integer": int, "array": lambda text: text.split(",")}.get(schema.get("type"), str)(value)
        found += mismatches(schema, typed, description["components"])
    if body := operation.get("requestBody"):
        found += check(body, request.body)
        # Most bodies allow any extra key, so a misspelt one would pass.
        known = resolve(resolve(body)["content"]["application/json"]["schema"]).get("properties")
        found += [f"unknown field {name}" for name in request.body or {} if known and name not in known]
    elif request.body is not None:
        found.append("takes no body")
    described = operation["responses"].get(str(reply.status))
    found += check(described, reply.body) if described else [f"undocumented status {reply.status}"]
    return [f"{where}: {problem}" for problem in found]


def _operation(description, request):
    method = request.method.lower()
    for template in sorted(description["paths"], key=lambda template: template.count("{")):
        methods = description["paths"][template]
        similar = method in methods and template.count("/") == request.path.count("/")
        if similar and re.fullmatch(re.sub(r"\{[^}]+\}", "[^/]+", template), request.path):
            return methods[method]
    return None
