/*
 * A whole HTTP server in one call. Link with libgyre-web.
 *
 * It runs on every core, and has the flags and signals of gyre-serve: TLS with renewal, an access log, metrics, a
 * health check, replacement without a failed request, and systemd's protocols. The parts are also usable alone: see
 * command.h, server.h, log.h and metrics.h.
 */
#ifndef GYRE_WEB_H
#define GYRE_WEB_H

#include <gyre.h>
#include <gyre/command.h>
#include <gyre/http_router.h>

GYRE_BEGIN_DECLS

/** Set either `routes` or `handler`. Zero means the default in every other field. */
typedef struct gyre_web_options {
    const gyre_http_route *routes;
    const gyre_http_wrapper *wrappers; /**< For every request to `routes`. Health checks and metrics bypass them. */
    gyre_http_handler *handler;        /**< Gets every request, in a fiber only if `http.in_fiber` is set. */
    void *arg;                         /**< For `handler`, `prepare`, `start` and `finish`. */

    /** Runs once, when the flags have been read and before any socket is opened. It may call gyre_command_fail(). */
    gyre_fn *prepare;

    /**
     * Sets up a core. It runs as a fiber, so it can await, and on one core after another. What it stores in
     * `core->user`, a handler finds in `gyre_core_self()->user`. No request is served until every core has started.
     *
     * @return 0, or a negative errno. Anything but 0 ends the server.
     */
    int (*start)(void *arg, gyre_core *core);

    /** Frees what a successful `start` set up, once the core's requests have ended. It cannot await. */
    gyre_core_finish_fn *finish;

    gyre_command command;          /**< The program's own flags, and its summary for --help. */
    unsigned port;                 /**< The default of --port: 8080. */
    const char *health_path;       /**< The default of --health: none. */
    const char *metrics_path;      /**< The default of --metrics: none. */
    size_t fiber_stack_bytes;      /**< For handlers and all other fibers: 256 KiB, from 32 KiB to 64 MiB. */
    gyre_http_server_options http; /**< Limits, timeouts and a log function. Its handler and `stop` are not used. */
} gyre_web_options;

/**
 * Reads the command line and serves until the process is stopped or replaced. Call it once, from main(), before any
 * other thread starts.
 *
 * Once it serves it prints one line that ends in its URL. If it cannot start, it prints one line on standard error and
 * exits: with 2 for a bad argument, and otherwise with 1.
 *
 * @return The exit status.
 */
GYRE_MUST_USE int gyre_web_main(int argc, char **argv, const gyre_web_options *options);

GYRE_END_DECLS

#endif
