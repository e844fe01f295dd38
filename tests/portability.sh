#!/bin/bash
# portability.sh SCRATCH VM_CACHE [CHECK...]: builds and runs the working tree on other systems.
# Whatever SCRATCH holds from an earlier run is used again.
set -euo pipefail
scratch=$(realpath -m "$1")
vm_cache=$(realpath -m "$2")
shift 2
cd "$(dirname "$(readlink -f "$0")")/.."

readonly all_checks=(glibc-2.34 newest-gcc debian-13 debian-13-test debian-13-vm upgrade)
readonly last_release=e3b8b3c
read -ra build_packages < <(./dev packages debian | cut -d ' ' -f 4-)

# inside RELEASE SCRIPT: runs it in /src of that release, which is a copy of the working tree. Its
# mounts are in a namespace of their own, and so cannot outlive it. In a mere chroot, other mount
# namespaces would see its files under other paths.
inside() {
    local root=$scratch/$1 mirror
    if [[ ! -e $root/src ]]; then
        # shellcheck disable=SC2016
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        unshare --mount mmdebstrap --quiet --mode=root --variant=apt --dpkgopt=force-unsafe-io \
            --include=mount "$1" "$root" "$mirror"
        mkdir "$root/src"
    fi
    git ls-files --cached --others --exclude-standard -z |
        tar -c --null --ignore-failed-read -T - | tar -x -C "$root/src"
    # shellcheck disable=SC2016
    unshare --mount bash -ec 'mount --bind "$1" "$1"
        for path in /dev /proc /sys; do mount --rbind "$path" "$1$path"; done
        cd "$1" && pivot_root . mnt && umount --lazy mnt
        exec env -i --chdir=/src PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 \
            DEBIAN_FRONTEND=noninteractive bash -ec "$2"' bash "$root" "$2"
}

# build_with NAME GCC OPTIMIZATION: with that gcc of conda-forge's, against RHEL 9's C library and
# kernel headers. Only the other libraries' own files come from this machine, so that none of its C
# library's can stand in for one that is missing.
build_with() {
    local tools=$scratch/$1 package packages=(libzycore-dev)
    [[ -d $tools/conda-meta ]] || micromamba create --yes --prefix "$tools" \
        --channel conda-forge sysroot_linux-64=2.34 "gcc_impl_linux-64$2" >/dev/null
    for package in "${build_packages[@]}"; do
        [[ $package != *-dev || $package == libc6-dev ]] || packages+=("$package")
    done
    local others=$tools/others arch=x86_64-linux-gnu
    mkdir -p "$others"
    dpkg --listfiles "${packages[@]}" | grep -E '^/usr/(include/.*\.h|lib/.*\.(a|so))$' |
        xargs cp --parents --dereference --preserve=timestamps --target-directory "$others"
    # Where Fedora and RHEL have them.
    mv "$others"/usr/include/libiberty/* "$others/usr/include/"
    [[ -e $tools/build/build.ninja ]] ||
        CC=$tools/bin/x86_64-conda-linux-gnu-gcc PKG_CONFIG=/usr/bin/pkgconf \
            CFLAGS="-isystem $others/usr/include -isystem $others/usr/include/$arch" \
            LDFLAGS="-L$others/usr/lib/$arch -L$others/usr/lib -Wl,--allow-shlib-undefined" \
            meson setup "$tools/build" --fatal-meson-warnings -Dwerror=true -Dbpf=enabled \
            -Dtests=false "-Doptimization=$3" -Ddebug=false
    ninja -C "$tools/build" -k 0
}

check_glibc-2.34() {
    build_with glibc-2.34 =11 0
}

# Some warnings need the optimizer.
check_newest-gcc() {
    build_with newest-gcc '>=16' 2
}

# The README's ways to try it and to install it. The package's build is the optimized one.
check_debian-13() {
    # shellcheck disable=SC2016
    inside trixie 'apt-get update -qq
        apt-get build-dep -qq -y --no-install-recommends ./ >/dev/null
        meson setup --reconfigure build-dev/plain -Dwerror=true -Doptimization=0 -Ddebug=false
        ./dev demo
        rm -f ../perfd_*
        DEB_BUILD_OPTIONS="noautodbgsym parallel=$(nproc)" DEB_CFLAGS_APPEND="-g0 -Werror" \
            dpkg-buildpackage --build=binary --no-sign'
}

check_debian-13-test() {
    inside trixie './dev test'
}

check_debian-13-vm() {
    compgen -G "$scratch/trixie/perfd_*.deb" >/dev/null || check_debian-13
    local programs
    programs=$(/usr/bin/python3 -B tests/vm/run.py --list-programs)
    inside trixie "apt-get install -qq -y --no-install-recommends ${build_packages[*]} libcmocka-dev
        meson setup --reconfigure build-dev/plain
        ninja -C build-dev/plain $programs"
    /usr/bin/python3 -B tests/vm/run.py --release trixie --package "$scratch"/trixie/perfd_*.deb \
        --build-dir "$scratch/trixie/src/build-dev/plain" --cache-dir "$vm_cache/trixie"
}

check_upgrade() {
    local programs
    read -ra programs < <(/usr/bin/python3 -B tests/vm/run.py --list-programs)
    [[ -e $scratch/build/build.ninja ]] || meson setup "$scratch/build" -Doptimization=0
    ninja -C "$scratch/build" "${programs[@]}"
    /usr/bin/python3 -B tests/vm/run.py --upgrade-from "$last_release" \
        --build-dir "$scratch/build" --cache-dir "$vm_cache"
}

(($# > 0)) || set -- "${all_checks[@]}"
for check; do
    declare -F "check_$check" >/dev/null || {
        echo "there is no check '$check'; there are: ${all_checks[*]}" >&2
        exit 2
    }
done
mkdir -p "$scratch"
for check; do
    "check_$check"
    echo "$check: ok"
done
