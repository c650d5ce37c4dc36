#include "lib/dns/servers.h"

DNS_SUITE(connect_name);

static const gyre_resolver_options defaults;

static gyre_address ip(const char *text, uint16_t port)
{
    gyre_address address;
    OK(gyre_address_parse(text, port, &address));
    return address;
}

static gyre_listener *listen_at(const char *host, uint16_t port)
{
    gyre_listener *listener = NULL;
    gyre_address address = ip(host, port);
    OK(gyre_listen(loop, &address, NULL, &listener));
    return listener;
}

/* A port that the test holds on every loopback address, and that refuses connections until it listens on one. */
static int reserve_port_everywhere(uint16_t *port)
{
    gyre_address address = ip("::", 0);
    int fd = socket(AF_INET6, SOCK_STREAM, 0);
    OK(setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)));
    OK(bind(fd, &address.any, address.size));
    OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    OK(getsockname(fd, &address.any, &address.size));
    *port = gyre_address_port(&address);
    return fd;
}

static void expect_peer(const char *name, uint16_t port, const char *host)
{
    gyre_result connected = RUN(gyre_connect_name, resolver, name, port);
    OK(connected.status);
    gyre_address peer, wanted = ip(host, port);
    OK(gyre_stream_peer_address(connected.stream, &peer));
    char actual[GYRE_ADDRESS_TEXT_BYTES], expected[GYRE_ADDRESS_TEXT_BYTES];
    cr_assert_str_eq(gyre_address_format(&peer, actual), gyre_address_format(&wanted, expected));
    gyre_result_release(&connected);
}

Test(connect_name, ipv6_is_tried_first_and_ipv4_after_it)
{
    use_resolver(start_dnsmasq(), "", "", defaults);
    uint16_t port = 0;
    int reserved = reserve_port_everywhere(&port);
    IS(RUN(gyre_connect_name, resolver, "here.test", port).status, -ECONNREFUSED);
    gyre_listener *ipv4 = listen_at("127.0.0.1", port);
    expect_peer("here.test", port, "127.0.0.1");
    gyre_listener *ipv6 = listen_at("::1", port);
    expect_peer("here.test", port, "::1");
    gyre_result missing = RUN(gyre_connect_name, resolver, "missing.test", port);
    IS(missing.status, -ENXIO);
    cr_assert_not_null(strstr(gyre_result_explain(&missing), "no host"));
    IS(gyre_connect_name(resolver, "no name", port, NULL, NULL, NULL), -EINVAL);
    OK(gyre_listener_close(ipv4, NULL, NULL));
    OK(gyre_listener_close(ipv6, NULL, NULL));
    close(reserved);
}

Test(connect_name, an_address_that_hangs_is_overtaken)
{
    use_resolver(open_silent_server(), "", "127.0.0.2 box.test\n127.0.0.3 box.test\n::1 box.test\n", defaults);
    uint16_t port = 0;
    int reserved = reserve_port_everywhere(&port);
    gyre_address stuck = ip("::1", port);
    full_listener full = listen_and_fill(&stuck);
    IS(RUN_WITH(deadline_in(300 * GYRE_MILLISECOND), gyre_connect_name, resolver, "box.test", port).status, -ETIMEDOUT);
    gyre_listener *last = listen_at("127.0.0.3", port);
    expect_peer("box.test", port, "127.0.0.3");
    OK(gyre_listener_close(last, NULL, NULL));
    close_full_listener(full);
    close(reserved);
}

Test(connect_name, the_deadline_covers_the_look_up)
{
    use_resolver(open_silent_server(), "options timeout:30", "", defaults);
    IS(RUN_WITH(deadline_in(20 * GYRE_MILLISECOND), gyre_connect_name, resolver, "a.test", 80).status, -ETIMEDOUT);
}
