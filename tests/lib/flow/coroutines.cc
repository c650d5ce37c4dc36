// Uses each part of gyre.hpp, and prints what happened for the suite to compare.
#include <gyre.hpp>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <sys/socket.h>

static gyre_loop *loop;
static gyre_mutex mutex;

// A plain copy, or a pointer for gyre_result_release(), would free what the destructor frees too.
static_assert(!std::is_convertible_v<gyre::result, gyre_result>);
static_assert(!std::is_convertible_v<gyre::result *, const gyre_result *>);

static gyre::task<std::string> read_text(gyre_stream *stream)
{
    gyre::result in = co_await gyre::call(gyre_read, stream);
    if (!in)
        throw std::runtime_error(in.status == -ECANCELED ? "cancelled" : "failed");
    co_return std::string(static_cast<const char *>(in.data), in.count);
}

static gyre::task<> reader(gyre_stream *stream)
{
    try {
        gyre::result held = co_await gyre::call(gyre_mutex_lock, loop, &mutex);
        std::printf("read %s\n", (co_await read_text(stream)).c_str());
        if (gyre_write(stream, "thanks", 6, nullptr, nullptr, nullptr) == 0)
            co_await read_text(stream);
    } catch (const std::runtime_error &error) {
        std::printf("caught %s\n", error.what());
    }
    std::printf("unlocked %d\n", gyre_mutex_try_lock(&mutex) == 0);
    std::printf("refused %d\n", (co_await gyre::call(gyre_sleep, loop, 1)).status == -ECANCELED);
    std::printf("shielded %d\n", (co_await gyre::call_with(nullptr, gyre_sleep, loop, 1)).status == 0);
    co_await gyre::call(gyre_stream_close, stream);
}

static gyre::task<int> one()
{
    co_return 1;
}

// Without optimisation g++ makes no tail calls, so this would overflow the stack if each task resumed its caller.
static gyre::task<> count()
{
    int sum = 0;
    for (int i = 0; i < 300000; i++)
        sum += co_await one();
    std::printf("counted %d\n", sum);
}

static gyre::task<> writer(gyre_stream *stream, gyre_cancel *readers_token)
{
    co_await gyre::call(gyre_write, stream, "hello", 5);
    std::printf("answered %s\n", (co_await read_text(stream)).c_str());
    gyre_cancel_fire(readers_token);
    co_await gyre::call(gyre_read, stream);
    co_await gyre::call(gyre_stream_close, stream);
}

static gyre::task<> pass_on(gyre_channel *channel)
{
    gyre::result item = co_await gyre::call(gyre_path_read, loop, nullptr, "/proc/self/comm", 0);
    co_await gyre::call(gyre_channel_send, channel, item.take());
    item = co_await gyre::call(gyre_channel_receive, channel);
    std::printf("passed on %s", static_cast<const char *>(item.data));
    item = gyre::result(gyre_result{-EIO, 0, 0, {}, nullptr, "a cause"});
    std::printf("explained %s\n", gyre_result_explain(&item));
    co_await gyre::call(gyre_channel_close, channel);
}

static gyre::task<> fail_to_read()
{
    co_await gyre::call(gyre_read, nullptr);
}

// Each refusal is in a task of its own, so they have to be counted together.
static gyre::task<> retry_until_slept(uint64_t delay_ns)
{
    bool slept = false;
    gyre_cb *wake = [](void *flag, const gyre_result *) { *static_cast<bool *>(flag) = true; };
    if (gyre_sleep(loop, delay_ns, nullptr, wake, &slept) < 0)
        co_return;
    int tries = 0;
    for (; !slept && tries < 10 * GYRE_FIBER_REFUSAL_LIMIT; tries++)
        co_await fail_to_read();
    std::printf("let the loop run %d\n", slept && tries > GYRE_FIBER_REFUSAL_LIMIT);
}

static void on_reader_ended(void *, const gyre_result *result)
{
    std::printf("ended %d\n", result->status == -ECANCELED);
}

int main()
{
    int ends[2];
    gyre_stream *streams[2];
    gyre_cancel *token = nullptr;
    if (gyre_loop_create(nullptr, &loop) < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ||
        gyre_stream_adopt(loop, ends[0], &streams[0]) < 0 || gyre_stream_adopt(loop, ends[1], &streams[1]) < 0 ||
        gyre_cancel_create(loop, nullptr, &token) < 0 || gyre::spawn(loop, count()) < 0 ||
        gyre::spawn(loop, reader(streams[0]), token, on_reader_ended) < 0 ||
        gyre::spawn(loop, writer(streams[1], token)) < 0)
        return 1;
    gyre_channel *channel = nullptr;
    if (gyre_loop_run(loop) < 0 || gyre_channel_create(loop, 1, &channel) < 0 ||
        gyre::spawn(loop, pass_on(channel)) < 0)
        return 1;
    if (gyre_loop_run(loop) < 0 || gyre::spawn(loop, retry_until_slept(0)) < 0 || gyre_loop_run(loop) < 0)
        return 1;
    // Only the end of the loop ends this sleep.
    return gyre::spawn(loop, retry_until_slept(1000 * GYRE_SECOND)) < 0 || gyre_loop_destroy(loop) < 0;
}
