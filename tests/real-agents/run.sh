#!/bin/sh
# Installs the six agents at their pinned versions and runs each under the gate.
# Arguments go to unittest: `run.sh -k claude` runs one agent's tests.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
target=$(cd "$here/../.." && pwd)/target
agents=${AGENTS_DIR:-$target/real-agents}

if ! cmp -s "$here/package.json" "$agents/npm/installed.json"; then
    mkdir -p "$agents/npm"
    cp "$here/package.json" "$agents/npm/"
    # OpenClaw's install scripts need the newer Node.
    npm install --prefix "$agents/npm" --no-audit --no-fund --ignore-scripts
    npm rebuild --prefix "$agents/npm" node
    PATH=$agents/npm/node_modules/.bin:$PATH npm rebuild --prefix "$agents/npm" \
        @anthropic-ai/claude-code opencode-ai openclaw
    cp "$here/package.json" "$agents/npm/installed.json"
fi
if ! cmp -s "$here/requirements.txt" "$agents/venv/installed.txt"; then
    python3 -m venv "$agents/venv"
    "$agents/venv/bin/pip" install --quiet -r "$here/requirements.txt"
    cp "$here/requirements.txt" "$agents/venv/installed.txt"
fi
if [ -z "${EXECGATE_DIR:-}" ]; then
    cargo build --manifest-path "$here/../../Cargo.toml" --bins
    EXECGATE_DIR=$target/debug
fi

# Loopback only, a private /tmp, and not root, which Claude Code refuses to be.
mkdir -p "$agents/homes"
# shellcheck disable=SC2016
exec unshare --map-root-user --net --mount sh -ec '
    ip link set lo up
    mount -t tmpfs scratch /tmp
    exec unshare --map-user=1000 --map-group=1000 "$@"' - \
    env -i LANG=C.UTF-8 HOMES="$agents/homes" \
    PATH="$EXECGATE_DIR:$agents/npm/node_modules/.bin:$agents/venv/bin:/usr/local/bin:/usr/bin:/bin" \
    python3 -B "$here/suite.py" --verbose "$@"
