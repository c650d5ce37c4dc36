#!/bin/sh
# mounted.sh tmpfs|overlay COMMAND...: runs a command with ./site on that file system, in namespaces of its own.
set -eu

if [ "$1" != inside ]; then
    if ! unshare --map-root-user --mount true; then
        echo "tmpfs and overlayfs need user namespaces, which this system refuses" >&2
        exit 127
    fi
    exec unshare --map-root-user --mount "$0" inside "$@"
fi

mkdir "$PORT.upper" "$PORT.work"
if [ "$2" = tmpfs ]; then
    mount -t tmpfs tmpfs "$PORT.upper"
    cp -a site/. "$PORT.upper"
    mount --bind "$PORT.upper" site
else
    mount -t overlay -o "userxattr,lowerdir=site,upperdir=$PORT.upper,workdir=$PORT.work" overlay site
fi
shift 2
exec "$@"
