#!/bin/bash
# install.sh DIRECTORY: puts there whichever of the other tools it lacks.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
mkdir -p "$1"
cd "$1"
export PATH=$PWD/tools/bin:$PATH

# Debian 12's Go knows no profile-guided optimization, and its Node.js is too old for the importers.
[[ -d tools/conda-meta ]] ||
    micromamba create --yes --prefix "$PWD/tools" --channel conda-forge \
        go-nocgo=1.26 nodejs=24 >/dev/null

[[ -x node_modules/.bin/profiler-cli ]] ||
    npm install --prefix . --no-save --no-audit --no-fund --ignore-scripts \
        speedscope@1.25.0 @firefox-devtools/profiler-cli@0.10.0

if [[ ! -x collector ]]; then
    echo "building the OpenTelemetry Collector, which takes a few minutes" >&2
    [[ -d collector-source/usr/share/gocode ]] ||
        "$here/../debian-unpack.sh" collector-source sid "$(dpkg --print-architecture)" \
            golang-opentelemetry-collector-dev
    GO111MODULE=off GOPATH=$PWD/collector-source/usr/share/gocode CGO_ENABLED=0 \
        GOCACHE=$PWD/collector-source/cache \
        nice -n 19 go build -gcflags='all=-N -l -dwarf=false' -o collector "$here/collector.go"
    rm -rf collector-source
fi
