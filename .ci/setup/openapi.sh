#!/bin/sh
# GitHub's OpenAPI description and the schema of Atlassian's document format, to check the stand-ins against.
set -eu
dir="${DMX_TEST_TOOLS:?set DMX_TEST_TOOLS to the folder for test tools}/openapi"
mkdir -p "$dir"
cd "$dir"

# unpack PACKAGE VERSION FILE NAME
unpack() {
  if [ -s "$4.json" ] && [ "$(cat "$4.version" 2>/dev/null)" = "$2" ]; then return; fi
  archive=$(npm pack --silent "$1@$2")
  tar -xzOf "$archive" "package/$3" > "$4.json"
  rm "$archive"
  echo "$2" > "$4.version"
}

unpack @octokit/openapi 24.0.0 generated/api.github.com.json github
unpack @atlaskit/adf-schema 57.7.22 json-schema/v1/full.json adf
