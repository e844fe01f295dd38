#!/bin/bash
# aarch64-root.sh DIRECTORY PACKAGE...: unpacks the arm64 builds of Debian packages, with all that
# they depend on, and writes DIRECTORY/cross.ini for meson.
set -euo pipefail
root=$(realpath -m "$1")
shift
[[ ! -e $root/cross.ini || $(cat "$root/packages") != "$*" ]] || exit 0

# shellcheck disable=SC1091
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
"$(dirname "$0")/debian-unpack.sh" "$root" "$release" arm64 "$@"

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
