#!/bin/sh
# Usage: bundle.sh OUTPUT PAGE.html STYLE.css MODULE.js...
# Makes one file of the page, since a saved one can load nothing. The modules are joined into one,
# so each must follow those that it needs as it loads, and no two may declare the same name. The
# page's policy names the script and the style by their hashes.
set -eu
output=$1 page=$2 style=$3
shift 3
script=$output.js
cat "$@" | sed -E '/^import /{:more; /;$/!{N; b more}; d}; s/^export //' >"$script"

# An element's text starts with the end of the line of its tag.
digest() {
    { echo && cat "$1"; } | sha256sum | cut -c1-64 | tr a-f A-F | basenc --base16 -d | base64
}

sed -e "s|@STYLE_HASH@|$(digest "$style")|; s|@SCRIPT_HASH@|$(digest "$script")|" \
    -e "/^<style>$/r $style" -e "/^<script type=\"module\">$/r $script" "$page" >"$output"
rm "$script"
