#!/bin/sh
# release.sh [DIR]: makes the release archive in DIR (default: target/dist), and the .deb where
# dpkg is installed.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/target/dist}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
umask 022
mkdir -p "$out"

"$root/packaging/stage.sh" "$scratch/tree"
version=$("$scratch/tree/bin/execgate" --version | cut -d ' ' -f 2)

make_archive() {
    name=execgate-$version-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
    cp -RP "$scratch/tree" "$scratch/$name"
    mkdir "$scratch/$name/packaging"
    cp -R "$root/install.sh" "$root/README.md" "$root/LICENSE" "$root/docs" "$scratch/$name"
    cp "$root/packaging/system.sh" "$root"/packaging/*.service "$root"/packaging/*.plist "$scratch/$name/packaging"
    tar -czf "$out/$name.tar.gz" -C "$scratch" "$name"
    echo "$out/$name.tar.gz"
}

make_deb() {
    deb=$scratch/debian/execgate
    mkdir -p "$deb/DEBIAN"
    cp -RP "$scratch/tree" "$deb/usr"
    mv "$deb/usr/share/zsh/site-functions" "$deb/usr/share/zsh/vendor-completions"
    mkdir -p "$deb/usr/share/doc/execgate"
    cp -R "$root/README.md" "$root/docs" "$deb/usr/share/doc/execgate"
    cp "$root/LICENSE" "$deb/usr/share/doc/execgate/copyright"
    gzip -9n "$deb"/usr/share/man/*/*
    touch "$scratch/debian/control"
    libraries=$(cd "$scratch" && dpkg-shlibdeps -O "$deb/usr/bin/execgate")
    cat >"$deb/DEBIAN/control" <<EOF
Package: execgate
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The execgate authors
Section: admin
Priority: optional
Depends: ${libraries#*=}
Recommends: bubblewrap
Description: gate between an AI agent and the shell
 Safe commands run at once, project code runs confined, and the rest waits
 for a person at a terminal or in chat.
EOF
    file=$out/execgate_${version}_$(dpkg --print-architecture).deb
    dpkg-deb --root-owner-group --build "$deb" "$file" >/dev/null
    echo "$file"
}

make_archive
if command -v dpkg-shlibdeps >/dev/null; then make_deb; fi
