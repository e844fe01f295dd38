#!/bin/sh
# Prints common/runtime/v8/isolate_offsets.inc: the fields of V8's Isolate that no v8dbg_ symbol
# gives. Each argument is a folder in which Node.js is installed, with its headers and symbols:
#
#     tests/offsets/v8.sh /usr DIR/nodejs-22 DIR/nodejs-24 >common/runtime/v8/isolate_offsets.inc
#
# The public headers have most of them. The other two are read from the builtin JSEntry, which saves
# the last exit frame and then tests whether JavaScript has been entered.
set -eu

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

cat >"$scratch/row.cc" <<'END'
#include <cstdio>
#include <v8-internal.h>
#include <v8-version.h>

int main() {
    using Fields = v8::internal::Internals;
    const int root_register_bias = 128;
    std::printf("{.major = %d, .minor = %d, .builtin_entries = %d, .exit_fp = %d, .entry_sp = %d,\n"
                " .fast_call_fp = %d, .fast_call_pc = %d, .entry_saves_fast_call = %s},\n",
                V8_MAJOR_VERSION, V8_MINOR_VERSION, Fields::kBuiltinTier0EntryTableOffset,
                EXIT_FP + root_register_bias, ENTRY_SP + root_register_bias,
                Fields::kIsolateFastCCallCallerFpOffset, Fields::kIsolateFastCCallCallerPcOffset,
                CLEARED_FIELDS > 1 ? "true" : "false");
}
END

echo "/* Made by tests/offsets/v8.sh. */"
for prefix; do
    file=$prefix/bin/node
    for library in "$prefix"/lib/libnode.so.*; do
        if [ -e "$library" ]; then file=$library; fi
    done
    start=0x$(nm "$file" | sed -n 's/ t Builtins_JSEntry$//p')
    objdump --disassemble --no-show-raw-insn --start-address="$start" \
        --stop-address=$((start + 160)) "$file" | sed '/\ttest /q' >"$scratch/entry"
    sed -n 's/.*movq *.0x0,\(0x[0-9a-f]*\)(%r13)$/\1/p' "$scratch/entry" >"$scratch/cleared"
    c++ -std=c++20 -I"$prefix/include/node" "$scratch/row.cc" -o "$scratch/row" \
        -DEXIT_FP="$(head -n 1 "$scratch/cleared")" -DCLEARED_FIELDS="$(wc -l <"$scratch/cleared")" \
        -DENTRY_SP="$(sed -n 's/.*mov *\(0x[0-9a-f]*\)(%r13),%rax$/\1/p' "$scratch/entry")"
    "$scratch/row"
done
