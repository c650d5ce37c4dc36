/* Other people's clients against gyre-serve, in clear text and by ALPN. */
#include "lib/http/h2/peer.h"

#include <signal.h>

PEER_SUITE(clients);

static program served;

static int serve_site(const char *client, bool with_tls)
{
    if (run_shell("command -v %s", client).status != 0)
        cr_skip_test("%s is not installed", client);
    OK(mkdir("www", 0755));
    write_pattern_file("www/small", 1000);
    write_pattern_file("www/cached", 200000);
    write_pattern_file("www/large", 6000000);
    if (with_tls)
        SHELL("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
              "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem");
    served = start_server(ARGS(TOOL("gyre-serve"), "www", "--port", "0", "--threads", "1",
                               with_tls ? "--tls-cert" : NULL, "cert.pem", "--tls-key", "key.pem"));
    return gyre_address_port(&served.address);
}

Test(clients, curl_gets_http2_by_alpn_and_can_still_ask_for_1_1)
{
    int port = serve_site("curl", true);
    for (int version = 1; version <= 2; version++) {
        transcript run = run_shell("curl -sS --noproxy '*' --cacert cert.pem %s -w '%%{http_version}' -o got "
                                   "https://127.0.0.1:%d/large && cmp got www/large",
                                   version == 1 ? "--http1.1" : "", port);
        OK(run.status);
        SAME(run.output, version == 1 ? "1.1" : "2");
    }
    OK(stop_program(&served, SIGTERM));
}

Test(clients, curl_gets_a_response_that_comes_before_the_end_of_its_upload)
{
    int port = serve_site("curl", true);
    SAME(run_shell("curl -sS --noproxy '*' --cacert cert.pem --data-binary @www/large https://127.0.0.1:%d/", port)
             .output,
         "405 Method Not Allowed\n");
    OK(stop_program(&served, SIGTERM));
}

Test(clients, curl_finishes_a_large_upload_after_a_success_that_left_it_unread)
{
    int port = serve_site("curl", false);
    SHELL("head -c 20000000 /dev/zero | curl -sS -m 10 --noproxy '*' --http2-prior-knowledge -X GET --data-binary @- "
          "-o got http://127.0.0.1:%d/small && cmp got www/small",
          port);
    OK(stop_program(&served, SIGTERM));
}

Test(clients, nghttp_gets_every_byte_through_a_small_window)
{
    int port = serve_site("nghttp", false);
    SHELL("for f in small cached large; do nghttp -w 12 http://127.0.0.1:%d/$f | cmp - www/$f || exit 1; done", port);
    OK(stop_program(&served, SIGTERM));
}

Test(clients, h2load_completes_every_request)
{
    int port = serve_site("h2load", false);
    SHELL("h2load -n 4000 -c 4 -m 100 http://127.0.0.1:%d/small /cached | grep '^status codes: 4000 2xx'", port);
    OK(stop_program(&served, SIGTERM));
}

Test(clients, node_gets_many_files_at_once)
{
    int port = serve_site("node", false);
    SHELL("node -e \"const session = require('http2').connect('http://127.0.0.1:%d');"
          "Promise.all(Array(10).fill(['small', 'cached', 'large']).flat().map(async name => {"
          "  const body = await require('stream/consumers').buffer(session.request({':path': '/' + name}).end());"
          "  require('assert')(body.equals(require('fs').readFileSync('www/' + name)));"
          "})).then(() => session.close())\"",
          port);
    OK(stop_program(&served, SIGTERM));
}
