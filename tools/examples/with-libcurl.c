/*
 * with-libcurl URL...: fetches the URLs at once with libcurl, and prints the status and size of each as it ends.
 *
 * libcurl's multi interface names the sockets and the one timeout that it waits for. Each socket gets a poller.
 */
#include <gyre.h>

#include <curl/curl.h>
#include <err.h>
#include <stdio.h>

static gyre_loop *loop;
static gyre_timer *timer;
static CURLM *multi;
static int exit_status;

static void report(CURL *transfer, CURLcode code)
{
    char *url = NULL;
    long status = 0;
    curl_off_t size = 0;
    curl_easy_getinfo(transfer, CURLINFO_PRIVATE, &url);
    curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(transfer, CURLINFO_SIZE_DOWNLOAD_T, &size);
    if (code == CURLE_OK)
        printf("%ld %lld %s\n", status, (long long)size, url);
    else
        warnx("%s: %s", url, curl_easy_strerror(code));
    exit_status |= code != CURLE_OK;
    curl_multi_remove_handle(multi, transfer);
    curl_easy_cleanup(transfer);
}

static void act(curl_socket_t socket, int events)
{
    int count = 0;
    curl_multi_socket_action(multi, socket, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(multi, &count));)
        report(message->easy_handle, message->data.result);
}

static void on_ready(void *socket, int events)
{
    int flags = events < 0 || events & GYRE_POLL_ERROR ? CURL_CSELECT_ERR : 0;
    if (events > 0 && events & (GYRE_POLL_READABLE | GYRE_POLL_HANG_UP))
        flags |= CURL_CSELECT_IN;
    if (events > 0 && events & GYRE_POLL_WRITABLE)
        flags |= CURL_CSELECT_OUT;
    act((curl_socket_t)(intptr_t)socket, flags);
}

static void on_timeout(void *arg)
{
    (void)arg;
    act(CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *transfer, curl_socket_t socket, int what, void *arg, void *assigned)
{
    (void)transfer, (void)arg;
    gyre_poller *poller = assigned;
    if (what == CURL_POLL_REMOVE) {
        gyre_poller_destroy(poller);
        return 0;
    }
    if (!poller && gyre_poller_create(loop, socket, on_ready, (void *)(intptr_t)socket, &poller) < 0)
        return -1;
    curl_multi_assign(multi, socket, poller);
    unsigned events =
        (what & CURL_POLL_IN ? GYRE_POLL_READABLE : 0U) | (what & CURL_POLL_OUT ? GYRE_POLL_WRITABLE : 0U);
    return gyre_poller_set(poller, events) < 0 ? -1 : 0;
}

static int set_timeout(CURLM *unused, long timeout_ms, void *arg)
{
    (void)unused, (void)arg;
    int status =
        timeout_ms < 0 ? gyre_timer_stop(timer) : gyre_timer_start(timer, (uint64_t)timeout_ms * GYRE_MILLISECOND, 0);
    return status < 0 ? -1 : 0;
}

static size_t discard(char *data, size_t size, size_t count, void *arg)
{
    (void)data, (void)arg;
    return size * count;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argv[1][0] == '-')
        errx(2, "usage: with-libcurl URL...");
    int status = gyre_loop_create(NULL, &loop);
    if (status < 0)
        errx(1, "%s", gyre_loop_explain(status));
    if (gyre_timer_create(loop, on_timeout, NULL, &timer) < 0 || !(multi = curl_multi_init()))
        errx(1, "out of memory");
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timeout);
    for (int i = 1; i < argc; i++) {
        CURL *transfer = curl_easy_init();
        curl_easy_setopt(transfer, CURLOPT_URL, argv[i]);
        curl_easy_setopt(transfer, CURLOPT_PRIVATE, argv[i]);
        curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, discard);
        if (curl_multi_add_handle(multi, transfer) != CURLM_OK)
            errx(1, "cannot fetch %s", argv[i]);
    }
    gyre_loop_run(loop);
    curl_multi_cleanup(multi);
    gyre_loop_destroy(loop);
    if (fflush(stdout) != 0 || ferror(stdout))
        errx(1, "cannot write to standard output");
    return exit_status;
}
