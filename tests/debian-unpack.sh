#!/bin/bash
# debian-unpack.sh DIRECTORY RELEASE ARCHITECTURE PACKAGE...: unpacks packages of any Debian release
# and architecture, with all that they depend on. They come from the mirror that apt uses. apt keeps
# its state in DIRECTORY meanwhile, so the machine's packages and sources stay as they are.
set -euo pipefail
root=$(realpath -m "$1")
release=$2
architecture=$3
shift 3

# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
[[ -n $mirror ]] || {
    echo "apt has no source for Debian; add one and run apt-get update" >&2
    exit 1
}

state=$root/apt
mkdir -p "$state"/{lists,archives}/partial
touch "$state/status"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main" \
    >"$state/sources.list"
# The machine's hooks would act on its own package cache.
printf '#clear %s;\n' APT::Architectures APT::Update::{Pre-Invoke,Post-Invoke{,-Success}} \
    >"$state/apt.conf"
apt=(
    apt-get -qq -c "$state/apt.conf"
    -o "APT::Architecture=$architecture" -o "APT::Architectures::=$architecture"
    -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o Acquire::Languages=none -o Debug::NoLocking=true
)
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends "$@"
for archive in "$state"/archives/*.deb; do
    dpkg-deb --extract "$archive" "$root"
done
rm -r "$state"
# Since Debian 13 packages have nothing in /lib, but their linker scripts still name it.
[[ -e $root/lib ]] || ln -s usr/lib "$root/lib"

# Absolute links would lead to the machine's own files.
find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
done
