#!/bin/sh
# Becomes the database, or the named server that makes one query of it for each request.
set -eu

here=$(dirname "$0")
bin=$(pg_config --bindir)

if [ "$1" = database ]; then
    # PostgreSQL refuses to run as root. In a user namespace it has another ID, and still reaches this directory.
    set --
    [ "$(id -u)" != 0 ] || set -- unshare --map-user=65534 --map-group=65534
    "$@" "$bin/initdb" -N -A trust -U bench -E UTF8 --locale C data >&2
    "$@" "$bin/postgres" --single -D data postgres >&2 <<'END'
create table greetings (name text primary key, text text not null)
insert into greetings select n || '.bin', E'Hello, world!\n' from generate_series(0, 9999) n
analyze
END
    exec taskset -c "$SERVER_CPU" "$@" "$bin/postgres" -D data -h 127.0.0.1 -p "$PORT" -k '' -F
fi

export DATABASE_URL="postgres://bench@127.0.0.1:$BACKEND_PORT/postgres?sslmode=disable"
until "$bin/pg_isready" -q -d "$DATABASE_URL"; do sleep 0.1; done

case $1 in
gyre)
    exec taskset -c "$SERVER_CPU" bench-queries --postgres "$DATABASE_URL" --port "$PORT" --threads 1
    ;;
floor)
    exec bench-bare queries
    ;;
bun)
    exec taskset -c "$SERVER_CPU" bun "$here/postgres-bun.ts"
    ;;
node)
    if [ ! -d "$here/node_modules/pg" ]; then
        echo "Node's pg is not among the peers" >&2
        exit 127
    fi
    exec taskset -c "$SERVER_CPU" node "$here/postgres-node.js"
    ;;
esac
