#!/bin/sh
# Installs execgate from a checkout, which it builds, or from a release archive.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
prefix='' system='' uninstall=''

usage() {
    cat <<EOF
usage: install.sh [--prefix DIR] [--system] [--uninstall]

  --prefix DIR  install below DIR (default: ~/.local, or /usr/local with --system)
  --system      one gate for the whole host, whose daemon and policy belong to other users
  --uninstall   remove what was installed; the policy and the log stay
EOF
}

say() { printf '%s\n' "$*"; }

fail() {
    printf 'install.sh: %s\n' "$*" >&2
    exit 1
}

read_options() {
    while [ $# -gt 0 ]; do
        case $1 in
            --prefix) [ -n "${2:-}" ] || fail "--prefix needs a folder"; prefix=$2; shift ;;
            --prefix=?*) prefix=${1#*=} ;;
            --system) system=yes ;;
            --uninstall) uninstall=yes ;;
            -h | --help) usage; exit ;;
            *) usage >&2; fail "unknown option $1" ;;
        esac
        shift
    done
    if [ -n "$system" ]; then
        [ "$(id -u)" = 0 ] || fail "--system needs root; run it with sudo"
        prefix=${prefix:-/usr/local}
    fi
    prefix=${prefix:-$HOME/.local}
    case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac
    execgate=$prefix/bin/execgate
    manifest=$prefix/share/execgate/installed-files
}

# Sets `tree` to a folder that holds bin/ and share/.
find_or_build() {
    tree=$here
    [ ! -x "$tree/bin/execgate" ] || return 0
    PATH=$PATH:$HOME/.cargo/bin
    command -v cargo >/dev/null || fail "cargo is missing. Install Rust from https://rustup.rs and run
this again, or use a release archive, which needs no compiler."
    command -v cc >/dev/null || fail "a C compiler is missing. Install one (on Debian: apt install build-essential)."
    say "Building execgate. The first build takes several minutes."
    tree=$scratch/tree
    "$here/packaging/stage.sh" "$tree"
}

# Each file is renamed into place, so a running shim or daemon never sees half of one.
copy_files() {
    mkdir -p "${manifest%/*}" || fail "cannot write to $prefix; choose another folder with --prefix"
    (cd "$tree" && find bin share ! -type d) >"$scratch/files"
    cat "$manifest" "$scratch/files" 2>/dev/null | sort -u >"$scratch/manifest"
    cp "$scratch/manifest" "$manifest"
    while IFS= read -r file; do
        mkdir -p "$prefix/${file%/*}"
        rm -f "$prefix/$file.new"
        cp -RP "$tree/$file" "$prefix/$file.new"
        mv -f "$prefix/$file.new" "$prefix/$file"
    done <"$scratch/files"
    say "Installed execgate, execgate-shim and execgate-sh in $prefix/bin."
}

remove_files() {
    while IFS= read -r file; do
        rm -f "$prefix/$file"
    done <"$manifest"
    cp "$manifest" "$scratch/manifest"
    rm "$manifest"
    say share/execgate/installed-files >>"$scratch/manifest"
    while IFS= read -r file; do
        (cd "$prefix" && rmdir -p "${file%/*}" 2>/dev/null) || true
    done <"$scratch/manifest"
}

# Sends `echo WORD` through the gate and says what became of it. A request that it raises is withdrawn.
try_command() {
    rm -f "$scratch/status"
    (
        cd "$scratch/project"
        status=0
        "$execgate" run --agent install-check -- /bin/sh -c "exec \"\$SHELL\" -c 'echo $1'" \
            >/dev/null 2>"$scratch/said" </dev/null || status=$?
        say "$status" >"$scratch/status"
    ) &
    request='' ended=''
    while [ -z "$request$ended" ]; do
        [ ! -s "$scratch/status" ] || ended=yes
        request=$("$execgate" pending --json | sed -n '/"agent":"install-check"/s/^{"id":"\([0-9a-f]*\)".*/\1/p' | head -n 1)
    done
    [ -z "$request" ] || "$execgate" deny "$request" >/dev/null
    wait
    case $request:$(cat "$scratch/status") in
        :0) outcome='ran' ;;
        ?*:*) outcome='held for a person' ;;
        :77) outcome="denied: $(sed -n 's/^Why: //p' "$scratch/said")" ;;
        *) fail "the gate does not work: $(cat "$scratch/said")" ;;
    esac
    printf '  %-14s %s\n' "echo $1" "$outcome"
}

try_the_gate() {
    mkdir "$scratch/project"
    printf '[tools.exec.rules]\nask = ["echo maybe"]\ndeny = ["echo never"]\n' >"$scratch/project/.execgate.toml"
    say "Sending three harmless commands through the gate, in a scratch project with two rules:"
    for word in hello maybe never; do
        try_command "$word"
    done
}

say_what_next() {
    "$execgate" status | sed -n '/^confinement/{p;n;/ fix: /p;}'
    case :$PATH: in
        *:"$prefix/bin":*) ;;
        *) say "Add $prefix/bin to your PATH." ;;
    esac
    say "Next: 'execgate run -- AGENT' in a project, and 'execgate watch' in another terminal."
}

read_options "$@"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
umask 022
# shellcheck source=packaging/system.sh
. "$here/packaging/system.sh"

if [ -n "$uninstall" ]; then
    [ -f "$manifest" ] || { say "execgate is not installed in $prefix."; exit; }
    if [ -n "$system" ]; then remove_system_service; else remove_user_service; fi
    remove_files
    say "Removed execgate from $prefix. Your policy and log were kept."
    exit
fi
find_or_build
copy_files
if [ -n "$system" ]; then start_system_service; else start_user_service; fi
try_the_gate
say_what_next
