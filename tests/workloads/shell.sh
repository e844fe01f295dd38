#!/bin/sh
# Runs each line of its input, so that a test can attach first and start any program afterwards.
set -e
echo ready
while read -r line; do
    eval "$line"
done
