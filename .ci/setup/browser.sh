#!/bin/sh
# Debian's Chromium for the dashboard's tests, as $DMX_TEST_TOOLS/browser/chromium. Playwright drives it by path.
set -eu
target="${DMX_TEST_TOOLS:?}/browser"
if [ ! -x /usr/bin/chromium ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-inter fonts-dejavu-core
fi
mkdir -p "$target"
ln -sfn /usr/bin/chromium "$target/chromium"
