#!/bin/sh
# stage.sh DIR: builds execgate and lays out DIR/bin and DIR/share, as every package has them.
set -eu
tree=$1
root=$(cd "$(dirname "$0")/.." && pwd)
umask 022

(cd "$root" && cargo build --release --locked --bin execgate)
shim=$("$root/packaging/build-shim.sh")

mkdir -p "$tree/bin" "$tree/share/man/man1" "$tree/share/man/man5"
cp "$shim" "${shim%/*}/execgate" "$tree/bin"
ln -sf execgate-shim "$tree/bin/execgate-sh"
cp "$root"/man/*.1 "$tree/share/man/man1"
cp "$root"/man/*.5 "$tree/share/man/man5"

completions() {
    mkdir -p "$tree/share/${2%/*}"
    "$tree/bin/execgate" generate completions "$1" >"$tree/share/$2"
}
completions bash bash-completion/completions/execgate
completions zsh zsh/site-functions/_execgate
completions fish fish/vendor_completions.d/execgate.fish
