#!/bin/sh
# Usage: embed.sh INPUT OUTPUT
# Writes a C file that defines `const char embedded_NAME[]`: the text of INPUT, with a NUL after it.
# NAME is INPUT's file name with an underscore for each character that C does not allow.
set -eu
name=$(printf %s "${1##*/}" | tr -c 'A-Za-z0-9' _)
bytes=$(od -An -v -to1 "$1")
{
    echo "const char embedded_${name}[] = \"\""
    echo "$bytes" | sed 's/ /\\/g; s/.*/"&"/'
    echo ';'
} >"$2"
