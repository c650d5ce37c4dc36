/* A client under test, and a server whose every byte the test chooses. */
#ifndef GYRE_TESTS_CLIENT_SCRIPT_H
#define GYRE_TESTS_CLIENT_SCRIPT_H

#include "support/http.h"
#include "support/program.h"

#include <gyre/http_client.h>

/** Declares a suite whose tests each get `client` and `listener`. Names ending in ".test" come from a hosts file. */
#define CLIENT_SUITE(name) TestSuite(name, .init = script_begin, .fini = script_end, .timeout = 120)

#define FINE "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfine"

extern gyre_http_client *client;
extern gyre_listener *listener;
extern uint16_t port; /* Of `listener`. */

void script_begin(void);
void script_end(void);

/** As script_begin(), but skips the test in a build without HTTP/2. */
void script_begin_with_http2(void);

/** Replaces `client`. With no resolver in `options`, it gets one whose name server is on loopback and never answers. */
void use_client(gyre_http_client_options options);

/** Closes `client`, and waits for that. */
void close_client(void);

/** Formats a URL, which stays good for the next seven calls. */
const char *url(const char *format, ...) __attribute__((format(printf, 1, 2)));

/** Starts a request, to `listener` if the call has no URL. */
void start(outcome *pending, gyre_http_call call, gyre_cancel *cancel);
#define START(pending, ...) start(pending, (gyre_http_call){__VA_ARGS__}, NULL)

/** Opens a stream, to `listener` if the call has no URL. */
gyre_stream *open_call(gyre_http_call call);
#define OPEN(...) open_call((gyre_http_call){__VA_ARGS__})

/** Waits for the head of a stream's response. */
const gyre_http_response *head_of(gyre_stream *stream);

/** The server's side of the next connection. It is closed when the test ends, unless hang_up() comes first. */
gyre_stream *pick_up(void);
void hang_up(gyre_stream *peer);
void expect_no_connection(void);

/** Reads a request's head, which is good until the next call. */
const char *hear_request(gyre_stream *peer);

/** Hears a request and answers it. */
gyre_stream *answer_with(gyre_stream *peer, const char *text);

/** Runs turns until what has been sent on loopback has been taken in. */
void settle(void);

/** Each checks a result and releases it. */
#define ANSWERS(result, status, body) expect_answer(result, status, body, __FILE__, __LINE__)
#define FAILS(result, status, words) expect_failure(result, status, words, __FILE__, __LINE__)
void expect_answer(gyre_result result, int status, const char *body, const char *file, int line);
void expect_failure(gyre_result result, int status, const char *words, const char *file, int line);

void expect_pattern_body(gyre_result result, size_t size, uint64_t offset);

enum {
    FILE_BYTES = 3000001
};

/** Writes the files "small" and "large", and site.pem and site.key for site.test, from the authority ca.pem. */
void make_site(void);

#endif
