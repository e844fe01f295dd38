#!/bin/bash
# aarch64-root.sh DIRECTORY PACKAGE...: unpacks the arm64 builds of Debian packages, with all that
# they depend on, and writes DIRECTORY/cross.ini for meson. apt keeps its state in there too, so the
# machine's packages and architectures stay as they are.
set -euo pipefail
root=$(realpath -m "$1")
shift
[[ ! -e $root/cross.ini || $(cat "$root/packages") != "$*" ]] || exit 0

state=$root/apt
mkdir -p "$state"/{lists,archives}/partial
touch "$state/status"
# The machine's hooks would act on its own package cache.
printf '#clear %s;\n' APT::Architectures APT::Update::{Pre-Invoke,Post-Invoke{,-Success}} \
    >"$state/apt.conf"
apt=(
    apt-get -qq -c "$state/apt.conf" -o APT::Architecture=arm64 -o APT::Architectures::=arm64
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o Acquire::Languages=none -o Debug::NoLocking=true
)
"${apt[@]}" update || echo "some package lists could not be fetched" >&2
"${apt[@]}" install -y --download-only --no-install-recommends "$@"
for archive in "$state"/archives/*.deb; do
    dpkg-deb --extract "$archive" "$root"
done
rm -r "$state"

# Absolute links would lead to the machine's own files.
find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
done

echo "$*" >"$root/packages"
cat >"$root/cross.ini" <<END
[binaries]
c = ['aarch64-linux-gnu-gcc', '--sysroot=$root']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkgconf'
# Return addresses are signed, with the algorithm that is quickest to emulate.
exe_wrapper = ['qemu-aarch64', '-cpu', 'max,pauth-impdef=on', '-L', '$root']

[built-in options]
c_args = ['-mbranch-protection=standard']

[properties]
sys_root = '$root'
pkg_config_libdir = ['$root/usr/lib/aarch64-linux-gnu/pkgconfig', '$root/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
