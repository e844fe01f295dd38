#!/bin/sh
# scdoc.sh SCDOC: runs it after the line that tells man that a page may have tables.
printf '%s\n' "'\\\" t"
exec "$1"
