#!/bin/sh
# Becomes the named web server: one thread on the server's CPU, serving ./site with no log, tuned for speed.
set -eu

pinned() {
    exec taskset -c "$SERVER_CPU" "$@"
}

as_root=$([ "$(id -u)" != 0 ] || echo yes)
tls=${TLS:-}
if [ -n "$tls" ] && [ ! -f cert.pem ]; then
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem
fi

# The argument is the block that says what to serve.
run_nginx() {
    cat >"$PORT.conf" <<END
${2:-}
${as_root:+user root;}
daemon off; master_process off; pid $PORT.pid; error_log stderr;
events { worker_connections 12000; }
$1
END
    pinned nginx -p "$PWD" -e stderr -c "$PORT.conf"
}

nginx_site() {
    echo "http {
        access_log off; keepalive_requests 1000000000; keepalive_timeout 600; ${HTTP2:+http2 on;} $1
        client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; scgi_temp_path .; uwsgi_temp_path .;
        ${tls:+ssl_certificate cert.pem; ssl_certificate_key key.pem;}
        server { listen 127.0.0.1:$PORT backlog=4096 ${tls:+ssl}; root site; }
    }"
}

nginx_cache='open_file_cache max=4096 inactive=600s;'

case $1 in
gyre)
    pinned gyre-serve site --port "$PORT" --threads 1 ${tls:+--tls-cert cert.pem --tls-key key.pem}
    ;;
*-peer-ssl)
    peers=$(dirname "$0")/../peers/lib
    export LD_PRELOAD="$peers/libssl.so.3:$peers/libcrypto.so.3"
    exec "$0" "${1%-peer-ssl}"
    ;;
floor)
    exec bench-bare https
    ;;
floor-ticket | floor-read)
    exec bench-bare https "${1#floor-}"
    ;;
nginx)
    run_nginx "$(nginx_site 'sendfile on; tcp_nopush on;')"
    ;;
nginx-cache)
    run_nginx "$(nginx_site "sendfile on; tcp_nopush on; $nginx_cache")"
    ;;
nginx-copy)
    run_nginx "$(nginx_site "sendfile off; output_buffers 2 128k; $nginx_cache")"
    ;;
nginx-gzip)
    run_nginx "$(nginx_site "gzip on; gzip_types *; $nginx_cache")"
    ;;
nginx-gzip-static)
    run_nginx "$(nginx_site "gzip_static on; sendfile on; tcp_nopush on; $nginx_cache" | sed 's/root site/root ready/')"
    ;;
caddy)
    cat >"$PORT.conf" <<END
{
    admin off
    auto_https off
    persist_config off
}
http://:$PORT {
    bind 127.0.0.1
    root * site
    encode gzip
    file_server
}
END
    export XDG_DATA_HOME="$PWD" XDG_CONFIG_HOME="$PWD"
    pinned caddy run --adapter caddyfile --config "$PORT.conf"
    ;;
nginx-proxy)
    module=$(dirname "$0")/../peers/lib/nginx/modules/ngx_stream_module.so
    if [ ! -f "$module" ]; then
        echo "nginx's stream module is not among the peers" >&2
        exit 127
    fi
    run_nginx "stream { server { listen 127.0.0.1:$PORT; proxy_pass 127.0.0.1:$BACKEND_PORT; proxy_buffer_size 64k; } }" \
        "load_module \"$module\";"
    ;;
h2o)
    cat >"$PORT.conf" <<END
${as_root:+user: root}
num-threads: 1
max-connections: 12000
http1-request-timeout: 600
listen:
  host: 127.0.0.1
  port: $PORT
  ${tls:+"ssl: {certificate-file: cert.pem, key-file: key.pem, ocsp-update-interval: 0, neverbleed: OFF}"}
hosts: {default: {paths: {/: {file.dir: site}}}}
END
    pinned h2o -c "$PORT.conf"
    ;;
lighttpd)
    cat >"$PORT.conf" <<END
server.document-root = "$PWD/site"
server.bind = "127.0.0.1"
server.port = $PORT
server.max-fds = 16384
server.max-keep-alive-requests = 65535
server.max-keep-alive-idle = 600
mimetype.assign = (".bin" => "application/octet-stream")
END
    [ -z "$tls" ] || cat >>"$PORT.conf" <<END
server.modules = ("mod_openssl")
ssl.engine = "enable"
ssl.pemfile = "$PWD/cert.pem"
ssl.privkey = "$PWD/key.pem"
END
    pinned lighttpd -D -f "$PORT.conf"
    ;;
node)
    pinned node -e "
        const body = Buffer.from('Hello, world!\n');
        const head = {'Content-Type': 'text/plain; charset=utf-8', 'Content-Length': body.length};
        require('http').createServer({keepAliveTimeout: 600000}, (request, reply) => reply.writeHead(200, head).end(body))
            .listen($PORT, '127.0.0.1');"
    ;;
esac
