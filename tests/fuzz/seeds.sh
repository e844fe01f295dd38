#!/bin/bash
# seeds.sh SEEDS_PROGRAM: fills the empty working directory with seeds/TARGET for each target, and
# with the files that the targets look for.
set -euo pipefail
source_dir=$(dirname "$(readlink -f "$0")")/../..
mkdir -p seeds/{code,go,go_heap,images,jit,perf_data,records,requests,segments,snapshot,spellings}

# put PATH LINE...
put() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "${@:2}" >"$1"
}

# texts TARGET FORMAT TEXT...
texts() {
    local text
    for text in "${@:3}"; do
        count=$((count + 1))
        # shellcheck disable=SC2059 # only a format can hold a NUL
        printf "$2" "$text" >"seeds/$1/text-$count"
    done
}

# record FILE OPTION... COMMAND...
record() {
    echo 30 | perf record --quiet --no-buildid-cache --no-bpf-event -F 199 -o "$@"
}

pmus=sys/bus/event_source/devices
put $pmus/cpu/type 4
put $pmus/cpu/format/event config:0-7,32-35
put $pmus/cpu/format/ldlat config1:0-63
put $pmus/cpu/events/mem-loads event=0xcd,ldlat=3
put $pmus/cpu/events/open 'event=1,ldlat=?'
for number in 0 1; do
    put $pmus/imc_$number/type 1$number
    put $pmus/imc_$number/cpumask 0
    put $pmus/imc_$number/events/reads config=4
    put $pmus/imc_$number/events/reads.scale 6.1e-5
    put $pmus/imc_$number/events/reads.unit MiB
done
put sys/devices/system/cpu/online 0-3
put sys/kernel/tracing/events/sched/sched_switch/id 316
put sys/kernel/tracing/events/sched/sched_wakeup/id 318
put kallsyms 'ffffffff81000000 T _text' 'ffffffff81000000 t start' 'ffffffff81000100 W idle' \
    'ffffffff81000200 D data' $'ffffffff81000300 t read\t[ext4]' 'ffffffff81000400 T _etext'
put tmp/perf-7.map '7000 40 JS:*main app.js:1' $'0x7020 0x10 Lshop/Cart;total\r' 'no line'

count=0
texts spellings d%s 90s '1h 30m' 1.5ms '2 days'
texts spellings s%s 10G '1.5 MiB' 4096
texts spellings m%s deploy ' before the fix '
texts spellings w%s $'03:10\n3:20:30.5 am' $'2026-03-29 02:30\nnow' $'\n\ndeploy~1\n30s' \
    $'2026-03-01T03:12:00+01:00\n@1772334720.5' $'yesterday 23:50\n10m ago' $'\n\n\n\n5m'
texts spellings e%s 'cycles:u,{faults,cs}:k' 'sched:sched_*' cpu/event=0x3c,ldlat=3,name=x/u \
    cpu/mem-loads/ cpu/open,ldlat=1/ imc/reads/ L1-dcache-load-misses r1a8
texts spellings t%s 'cpu > 200% for 5s' 'CPU >= 1.5 cores for 1m30s' 'page-faults > 10k/s' \
    'sched:sched_switch<1,000 per minute' 'psi.io full ≤ 2.5 percent' 'signal segv, 6 or sigkill'
texts spellings c%s $'[trigger hot]\nsession = web\nwhen = cpu > 9%\nbefore = 2m\nafter = 30s'
texts spellings c%s "$(sed -n 's/^#\([^ ]\)/\1/p; /^\[/p' "$source_dir/systemd/perfd.conf")"
texts requests '~{"method":"Start","parameters":{%s}}\0' \
    '"pids":[1,2],"children":false,"name":"web","frequency_hz":99,"stacks":"fp","for_ns":5000000' \
    '"uids":[33],"comms":["php*"],"count":["cs"],"events":["faults"],"stack_size_bytes":512' \
    '"units":["web"],"cgroups":["/a/b"],"off_cpu":true,"keep_ns":1000000000' \
    '"all":true,"max_size_bytes":65536' '"tids":[3],"from_exec":false'
texts requests '~{"method":"Trigger","parameters":{%s}}\0' \
    '"when":"cpu > 9% for 1s","name":"a","before_ns":1000000000,"cooldown_ns":1000000000'
texts requests '~{"method":"Report","parameters":{%s}}\0' \
    '"pids":[1000],"tids":[1001],"cpus":[1],"dsos":["app"],"events":["faults"],"limit":2' \
    '"call_graph":"callers","min_percent":0.5e1,"jobs":2,"session":"\u00e9\n"'

# A sampling rate, a list of one bucket with two frames and its counts, and changes to those.
python3 -c 'import struct, sys
words = 4096, 0x10010, 0, 0, 1, 0, 64, 2, 0x10005, 1, 9, 2
sys.stdout.buffer.write(struct.pack("<H12Q6B", 96, *words, 10, 20, 11, 15, 11, 20))' \
    >seeds/go_heap/bucket

cc -O2 -g -D_GNU_SOURCE -o program "$source_dir/tests/workloads/inlined.c"
cp --parents "$PWD/program" .
objcopy --dump-section .text=text.bin program /dev/null
{ printf '\0\0\1\2\3\4' && cat text.bin; } >seeds/code/text
clang -c -gdwarf-5 -D_GNU_SOURCE -o unit.o "$source_dir/tests/workloads/inlined.c"
objcopy --dump-section .debug_line=lines.bin unit.o /dev/null
{ printf '\3' && cat lines.bin; } >seeds/code/lines
record - -e cpu-clock:u --call-graph dwarf,512 --sample-cpu --buildid-mmap ./program >stream.data
# The shell forks, and waits in the kernel.
record - -e cs --call-graph dwarf,256 sh -c './program; :' >forks.data
record chains.data -e cpu-clock,cs -g --switch-events --all-cgroups -k monotonic \
    sh -c './program; :'
record group.data -e '{cpu-clock,faults}:Su' -z ./program
"$1" program stream.data forks.data chains.data group.data
