#!/bin/sh
# container.sh IMAGE SCRATCH PROGRAM: runs PROGRAM with an overlay of IMAGE as its root. It is for
# mount and PID namespaces of its own, with which everything that it mounts disappears.
set -e
mount -t tmpfs none "$2"
cd "$2"
mkdir upper work root
mount -t overlay none -o "lowerdir=$1,upperdir=upper,workdir=work" root
exec chroot root "$3"
