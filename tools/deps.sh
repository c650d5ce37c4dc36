#!/bin/sh
# Installs the Debian packages that building needs, and those that the named make goals need on top.
set -eu

packages="gcc libc6-dev make pkg-config liburing-dev libssl-dev libc-ares-dev systemtap-sdt-dev"
for goal in "$@"; do
    case $goal in
    test*)
        packages="$packages libcriterion-dev curl strace wget aria2 wrk openssl nginx-light nodejs gdb dnsmasq-base"
        ;;
    lint)
        packages="$packages libcriterion-dev clang clang-format clang-tidy shellcheck libuv1-dev"
        ;;
    bench* | profile)
        packages="$packages h2o lighttpd lighttpd-mod-openssl fio nodejs dnsmasq-base openssl"
        packages="$packages linux-perf libdevel-nytprof-perl"
        ;;
    esac
done

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Install its equivalents of: $packages libllhttp-dev" >&2
    exit 1
fi

installed() {
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

missing=
for package in $packages; do
    installed "$package" || missing="$missing $package"
done
installed libllhttp-dev || installed node-llhttp || missing="$missing libllhttp-dev"
[ -n "$missing" ] || exit 0

as_root apt-get update
if [ -z "$(apt-cache madison libllhttp-dev)" ]; then
    missing=$(echo "$missing" | sed s/libllhttp-dev/node-llhttp/)
fi
# The servers among them are only run by the tests and benchmarks, so installing them may not start them.
if [ ! -e /usr/sbin/policy-rc.d ]; then
    trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root install /dev/stdin /usr/sbin/policy-rc.d
fi
# shellcheck disable=SC2086 # One word per package.
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing
