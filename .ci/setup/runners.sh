#!/bin/sh
# The test runners that dmx is tested against, in $DMX_TEST_TOOLS/runners.
set -eu
tools="${DMX_TEST_TOOLS:?}/runners"
mkdir -p "$tools/js"

conda() {
    name="$1"
    shift
    [ -e "$tools/$name/.done" ] && return
    rm -rf "${tools:?}/$name"
    micromamba create -q -y -p "$tools/$name" -c conda-forge "$@"
    touch "$tools/$name/.done"
}

if [ ! -e "$tools/js/.done" ]; then
    npm install --prefix "$tools/js" --no-audit --no-fund --no-package-lock --save-exact \
        vitest@3.2.4 vite@6.3.5 jest@30.5.2 pnpm@10.34.11 yarn@1.22.22
    touch "$tools/js/.done"
fi
conda go go-nocgo=1.26.3
conda rust rust=1.96.0
