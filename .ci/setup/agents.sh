#!/bin/sh
# Fresh, pinned copies of the coding agents and the MCP inspector, for tests/support/agents.py.
set -eu

into="${DMX_TEST_TOOLS:?Set DMX_TEST_TOOLS to the folder for test tools}/agents"
node="nodejs=22.22.3"
packages="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0
@github/copilot@1.0.102 @modelcontextprotocol/inspector@2.19.0"

if ! command -v ip >/dev/null; then
  apt-get update -q && apt-get install -qy iproute2
fi
[ "$(cat "$into/installed" 2>/dev/null)" = "$node $packages" ] && exit 0

mkdir -p "$into"
[ "v${node#*=}" = "$("$into/node/bin/node" -v 2>/dev/null)" ] ||
  micromamba create -y -q -p "$into/node" -c conda-forge "$node"
# shellcheck disable=SC2086
PATH="$into/node/bin:$PATH" npm install --prefix "$into" --no-audit --no-fund --no-package-lock $packages
printf '%s' "$node $packages" >"$into/installed"
