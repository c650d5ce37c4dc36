#!/bin/sh
# page.sh TOOL SECTIONS: prints a tool's man page. The synopsis and options are its --help, so they cannot drift.
set -eu

name=${1##*/}
version=$("$1" --version)
help=$("$1" --help)
help=$(printf '%s\n' "$help" | sed 's/\\/\\e/g; s/-/\\-/g')

printf '.TH %s 1 "" "gyre %s" "User Commands"\n' "$(echo "$name" | tr '[:lower:]' '[:upper:]')" "${version##* }"
printf '.SH NAME\n%s \\- %s\n' "$name" "$(printf '%s\n' "$help" | sed -n '2{s/\.$//; s/^./\l&/; p}')"
printf '%s\n' "$help" | sed -nE '1s/^Usage: ([^ ]+) /.SH SYNOPSIS\n.B \1\n/p'
sed '/^\.SH EXIT STATUS/,$d' "$2"
echo '.SH OPTIONS'
printf '%s\n' "$help" | sed -nE 's/^  (\\-\\-[^ ]+)( [A-Z]+\b)? +(.*)/.TP\n\\fB\1\\fI\2\\fR\n\\\&\3/p'
sed -n '/^\.SH EXIT STATUS/,$p' "$2"
