/* What the deployment tests share: a site, load, free ports, and a stand-in for the service manager. */
#ifndef GYRE_TESTS_DEPLOY_STAGE_H
#define GYRE_TESTS_DEPLOY_STAGE_H

#include "support/http.h"
#include "support/program.h"

#include <signal.h>

/** As SUITE(), with the folder "site", and with NOTIFY_SOCKET naming this test. */
#define STAGE(name) TestSuite(name, .init = stage_begin, .fini = stage_end, .timeout = 120)
#define SERVE(...) ARGS(TOOL("gyre-serve"), "site", "--threads", "2", __VA_ARGS__)
#define PAGE "hello\n"
#define HAS(text, part) cr_assert_not_null(strstr(text, part), "no '%s' in: %s", part, text)

void stage_begin(void);
void stage_end(void);

/** Waits for the next message to the service manager. */
const char *next_notice(void);
void expect_no_notice(void);

/** Sends SIGUSR2, and waits until the successor has been named. It is killed if the test fails. */
pid_t replace(pid_t server);

/** Waits for a successor whose predecessor has ended. @return Its wait status. */
int reap_successor(pid_t pid);

/** Waits for every server, and expects 0 of each. One that ends before its predecessor is reaped by that. */
void reap_all(void);

/** A loopback port that is kept for this test, and on which a server can listen. */
typedef struct port {
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_BYTES];
} port;

port hold_port(void);
void await_listener(const gyre_address *address);

void await_text(const char *path, const char *text);

/** Waits until an access log has grown by some tens of requests. */
void await_traffic(const char *log);

extern const char *load_scheme;

/** Starts wrk, for 100 s at most. Ending it asserts that requests were made, and that none failed. */
program start_load(const gyre_address *address, const char *header);
void end_load(program *load);

#endif
