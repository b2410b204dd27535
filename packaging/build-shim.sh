#!/bin/sh
# Builds the shim for speed and prints its path. It starts once for every command, so on Linux
# it is linked statically and at a fixed address, which spares it the loader's work. Small code
# and few mappings mean few page faults.
set -eu
cd "$(dirname "$0")/.."

set -- -C panic=abort -C codegen-units=1 -C opt-level=s
if [ "$(uname -s)" = Linux ]; then
    set -- "$@" -C target-feature=+crt-static -C relocation-model=static -C link-arg=-Wl,-z,norelro
fi
messages=$(cargo rustc --release --locked --bin execgate-shim --message-format json-render-diagnostics -- "$@")
printf '%s\n' "$messages" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
