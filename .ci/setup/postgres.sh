#!/bin/sh
# Postgres for the team server's tests, as $DMX_TEST_TOOLS/postgres/bin.
set -eu
target="${DMX_TEST_TOOLS:?}/postgres"
programs=/usr/lib/postgresql/15/bin
if [ ! -x "$programs/postgres" ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql-15
fi
mkdir -p "$target"
ln -sfn "$programs" "$target/bin"
