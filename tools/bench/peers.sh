#!/bin/sh
# peers.sh FOLDER [PREFIX]: makes FOLDER hold a current libuv and nginx, as a link to PREFIX or else from conda-forge.
set -eu

mkdir -p "$(dirname "$1")"
if [ -n "${2:-}" ]; then
    prefix=$(realpath -e "$2")
    [ "$prefix" != "$(realpath "$1")" ] || exit 0
    rm -rf "$1"
    ln -s "$prefix" "$1"
elif [ -f "$1/include/uv.h" ]; then
    exit 0
elif ! command -v micromamba >/dev/null; then
    echo "libuv and nginx are left out: install micromamba, or name a prefix that has them with PEERS=" >&2
elif ! micromamba create --quiet --yes --prefix "$(realpath "$1")" --override-channels -c conda-forge 'libuv>=1.52' nginx; then
    echo "libuv and nginx are left out: micromamba could not install them" >&2
fi
touch "$1.stamp"
