#!/bin/sh
# actionlint, and the shellcheck that it calls, in $DMX_TEST_TOOLS/actionlint.
set -eu
dir="${DMX_TEST_TOOLS:?set DMX_TEST_TOOLS to the folder for test tools}/actionlint"
[ -e "$dir/.done" ] && exit 0
rm -rf "$dir"
micromamba create -q -y -p "$dir" -c conda-forge actionlint=1.7.7 shellcheck=0.10.0
touch "$dir/.done"
