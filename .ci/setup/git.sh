#!/bin/sh
# The oldest git that dmx supports, the one before it and a recent one, each under $DMX_TEST_TOOLS.
set -eu
install() {
    target="${DMX_TEST_TOOLS:?}/$1"
    [ -x "$target/bin/git" ] || micromamba create -q -y -p "$target" -c conda-forge "git=$2"
}
install git-too-old 2.30.2
install git-old 2.31.0
install git-new 2.56.0

# For the test of signed commits.
if ! command -v ssh-keygen >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq openssh-client
fi
