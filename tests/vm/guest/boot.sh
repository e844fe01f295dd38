#!/bin/bash
# systemd runs this at each boot of the virtual machine. BOOT names the folder of tests.
set -euo pipefail
cd /payload
export PERFD_IN_VIRTUAL_MACHINE=1 PERFD_BUILD_DIR=$PWD/build PYTEST_DISABLE_PLUGIN_AUTOLOAD=1

packages=(perfd.deb)
[[ $BOOT != upgraded ]] || packages=(earlier/*.deb)
[[ -e /usr/sbin/perfd ]] || dpkg --install "${packages[@]}" | tee installation.log

# So that the power cut spares only what was synced on purpose.
[[ $BOOT != rebooted ]] || echo 0 >/proc/sys/vm/dirty_writeback_centisecs

mapfile -t arguments <arguments
status=0
python3 -m pytest "tests/guest/$BOOT" --color=no --no-summary --junitxml "$BOOT.xml" --junit-prefix vm \
    "${arguments[@]}" || status=$?
# Failed tests, and a -k that matches none, are for the results to tell. The rest are accidents.
[[ $status == [015] ]] || rm -f "$BOOT.xml"
cd /
mount -o remount,ro /payload

if [[ $BOOT == installed ]]; then
    systemctl reboot
else
    echo o >/proc/sysrq-trigger
fi
