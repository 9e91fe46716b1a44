#!/bin/sh
# bubblewrap, which confines the team server's runs.
set -eu
if ! command -v bwrap >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq bubblewrap
fi
