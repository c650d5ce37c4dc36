#!/bin/sh
# empty-database.sh FILE: writes a tar file of a new PostgreSQL cluster. Unpacking it is eight times as fast as initdb.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 777 "$scratch"

# PostgreSQL refuses to run as root.
as_server_user() {
    if [ "$(id -u)" = 0 ]; then setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; else "$@"; fi
}

(cd "$scratch" && as_server_user "$(pg_config --bindir)/initdb" -N -A trust -U test -E UTF8 --locale C \
    --wal-segsize 1 data >/dev/null)
echo "unix_socket_directories = ''" >>"$scratch/data/postgresql.conf"
tar -cf "$1" -C "$scratch" data
