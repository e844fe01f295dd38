#!/bin/bash
# run.sh BUILD [TARGET...]: fuzzes the targets in turn, each until a finding or the end of its time.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
build=$(readlink -f "$1")
programs=$build/tests/fuzz
targets=("${@:2}")
mapfile -t known < <(basename -s .c "$here"/fuzz_*.c | sed s/^fuzz_//)
((${#targets[@]} > 0)) || targets=("${known[@]}")
for target in "${targets[@]}"; do
    if [[ ! -x $programs/fuzz_$target ]]; then
        echo "there is no target '$target'; there are: ${known[*]}" >&2
        exit 2
    fi
done

rm -rf "$build/work"
mkdir -p "$build"/{work,findings}
cd "$build/work"
export HOME=$PWD TZ=Europe/Berlin UBSAN_OPTIONS=print_stacktrace=1
if ! "$here/seeds.sh" "$programs/seeds" >seeds.log 2>&1; then
    cat seeds.log >&2
    exit 1
fi

status=0
for target in "${targets[@]}"; do
    log=$build/findings/$target.log
    mkdir -p "$build/corpus/$target" "seeds/$target"
    if "$programs/fuzz_$target" -max_total_time="${PERFD_FUZZ_SECONDS:-300}" -timeout=20 \
        -artifact_prefix="$build/findings/$target-" "$build/corpus/$target" "seeds/$target" \
        >"$log" 2>&1; then
        awk -v name="$target" '$2 == "DONE" {
            print name ": " substr($1, 2) " inputs, " $4 " edges covered, no finding" }' "$log"
    else
        echo "$target: FAILED; see $log"
        status=1
    fi
done
exit "$status"
