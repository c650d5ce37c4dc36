/*
 * C++20 coroutines on gyre: `co_await` for any operation, and results that release themselves.
 *
 *     gyre::task<> echo(gyre_stream *client)
 *     {
 *         gyre::result in = co_await gyre::call(gyre_read, client);
 *         ...
 *     }
 */
#ifndef GYRE_HPP
#define GYRE_HPP

#include <gyre.h>

#include <coroutine>
#include <exception>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace gyre
{

/**
 * A gyre_result that releases what it owns when it goes out of scope. It converts to true after a success. It does not
 * convert to a gyre_result, since both would then own the same thing: use take() or get().
 */
class result : private gyre_result
{
  public:
    using gyre_result::cause;
    using gyre_result::count;
    using gyre_result::data;
    using gyre_result::fd;
    using gyre_result::file;
    using gyre_result::status;
    using gyre_result::stream;

    explicit result(const gyre_result &owned = {}) noexcept : gyre_result(owned)
    {
    }
    result(result &&other) noexcept : gyre_result(other.take())
    {
    }
    result &operator=(result &&other) noexcept
    {
        result previous(std::exchange(*static_cast<gyre_result *>(this), other.take()));
        return *this;
    }
    ~result()
    {
        gyre_result_release(this);
    }
    explicit operator bool() const noexcept
    {
        return status >= 0;
    }

    /** Gives up ownership, as when an accepted stream goes to another task. */
    gyre_result take() noexcept
    {
        gyre_result taken = *this;
        release = nullptr;
        return taken;
    }

    /** Lends the result to a call that only looks at it, such as gyre_http_explain(). */
    const gyre_result *get() const noexcept
    {
        return this;
    }
    friend const char *gyre_result_explain(const result *self)
    {
        return ::gyre_result_explain(self->get());
    }
};

namespace detail
{

/* NOLINTBEGIN(misc-non-private-member-variables-in-classes): these are private to the header. */
struct promise_base {
    gyre_cancel *token = nullptr;
    std::coroutine_handle<> caller = std::noop_coroutine(); /* Set once the task has had to wait. */
    gyre_op *op = nullptr;                                  /* Set in a spawned task, which has no caller. */
    promise_base *spawned = nullptr;                        /* The spawned task that this one runs in, if any. */
    int refusals = 0;                                       /* In a spawned task: since it last had to wait. */
    std::exception_ptr exception;
};

template <class Value> struct returned {
    std::optional<Value> value;
    void return_value(Value given)
    {
        value.emplace(std::move(given));
    }
};

template <> struct returned<void> {
    void return_void() noexcept
    {
    }
};
/* NOLINTEND(misc-non-private-member-variables-in-classes) */

template <class Operation, class... Arguments> class [[nodiscard]] awaiter
{
    std::optional<gyre_cancel *> token;
    Operation *operation;
    std::tuple<Arguments...> arguments;
    std::coroutine_handle<> waiting;
    gyre_result outcome = {};

    static void resume(void *self, const gyre_result *given)
    {
        static_cast<awaiter *>(self)->outcome = *given;
        static_cast<awaiter *>(self)->waiting.resume();
    }

    int start(Arguments &...given)
    {
        if constexpr (std::is_invocable_v<Operation *, Arguments &..., gyre_cancel *, gyre_cb *, void *>)
            return operation(given..., token.value_or(nullptr), resume, this);
        else
            return operation(given..., resume, this);
    }

    /* A refused call has nothing to wait for, so a task that kept trying would never let the loop run. */
    bool waits(promise_base &spawned)
    {
        if (outcome.status < 0 && spawned.refusals++ < GYRE_FIBER_REFUSAL_LIMIT)
            return false;
        spawned.refusals = 0;
        gyre_fn *go_on = [](void *self) { static_cast<awaiter *>(self)->waiting.resume(); };
        return outcome.status == 0 || gyre_op_yield(spawned.op, go_on, this) == 0;
    }

  public:
    awaiter(std::optional<gyre_cancel *> chosen, Operation *function, Arguments... given)
        : token(chosen), operation(function), arguments(given...)
    {
    }
    bool await_ready() const noexcept
    {
        return false;
    }
    template <class Promise> bool await_suspend(std::coroutine_handle<Promise> coroutine)
    {
        if constexpr (std::is_base_of_v<promise_base, Promise>)
            token = token.value_or(coroutine.promise().token);
        waiting = coroutine;
        outcome.status = std::apply([this](Arguments &...given) { return start(given...); }, arguments);
        if constexpr (std::is_base_of_v<promise_base, Promise>)
            if (coroutine.promise().spawned)
                return waits(*coroutine.promise().spawned);
        return outcome.status == 0;
    }
    result await_resume() const noexcept
    {
        return result(outcome);
    }
};

} // namespace detail

/**
 * Awaits any operation, with the task's token. Leave out the token, the callback and its argument. A call that is
 * refused gives its error as the status. After GYRE_FIBER_REFUSAL_LIMIT refusals in a row, the task lets the loop run
 * before it gets the next error. A coroutine type of your own has no token and no such limit.
 */
template <class Operation, class... Arguments> auto call(Operation *operation, Arguments... arguments)
{
    return detail::awaiter<Operation, Arguments...>(std::nullopt, operation, arguments...);
}

/** As call(), with another token, or with nullptr to shield clean-up from the task's own. */
template <class Operation, class... Arguments>
auto call_with(gyre_cancel *token, Operation *operation, Arguments... arguments)
{
    return detail::awaiter<Operation, Arguments...>(token, operation, arguments...);
}

/**
 * A coroutine that starts when another task awaits it, or when it is given to spawn(). An awaited task has its caller's
 * token, and its exceptions reach the caller.
 */
template <class Value = void> class [[nodiscard]] task
{
  public:
    struct promise_type : detail::promise_base, detail::returned<Value> {
        struct finisher : std::suspend_always {
            std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> coroutine) noexcept
            {
                gyre_op *op = coroutine.promise().op;
                if (!op)
                    return coroutine.promise().caller;
                coroutine.destroy();
                gyre_result ended = {};
                ended.status = gyre_cancel_status(gyre_op_token(op));
                gyre_op_complete(op, ended);
                return std::noop_coroutine();
            }
        };
        task get_return_object() noexcept
        {
            return task(std::coroutine_handle<promise_type>::from_promise(*this));
        }
        std::suspend_always initial_suspend() noexcept
        {
            return {};
        }
        finisher final_suspend() noexcept
        {
            return {};
        }
        void unhandled_exception() noexcept
        {
            if (this->op)
                std::terminate();
            this->exception = std::current_exception();
        }
    };

    task(task &&other) noexcept : coroutine(std::exchange(other.coroutine, nullptr))
    {
    }
    ~task()
    {
        if (coroutine)
            coroutine.destroy();
    }

    bool await_ready() const noexcept
    {
        return false;
    }
    /* The task is called, not transferred to. Unoptimised g++ would grow the stack for each that returns at once. */
    template <class Promise> bool await_suspend(std::coroutine_handle<Promise> caller) noexcept
    {
        if constexpr (std::is_base_of_v<detail::promise_base, Promise>) {
            coroutine.promise().token = caller.promise().token;
            coroutine.promise().spawned = caller.promise().spawned;
        }
        coroutine.resume();
        coroutine.promise().caller = caller;
        return !coroutine.done();
    }
    Value await_resume()
    {
        if (coroutine.promise().exception)
            std::rethrow_exception(coroutine.promise().exception);
        if constexpr (!std::is_void_v<Value>)
            return std::move(*coroutine.promise().value);
    }

  private:
    std::coroutine_handle<promise_type> coroutine;
    explicit task(std::coroutine_handle<promise_type> made) noexcept : coroutine(made)
    {
    }
    friend int spawn(gyre_loop *loop, task<> work, gyre_cancel *cancel, gyre_cb *cb, void *arg);
};

/**
 * Runs a task at once, up to its first wait, as an operation that completes with the status of its token when the task
 * returns. As with a fiber, cancelling makes its awaits fail. An exception that leaves it ends the program.
 */
[[nodiscard]] inline int spawn(gyre_loop *loop, task<> work, gyre_cancel *cancel = nullptr, gyre_cb *cb = nullptr,
                               void *arg = nullptr)
{
    auto &promise = work.coroutine.promise();
    int status = gyre_op_begin(loop, 0, nullptr, cancel, cb, arg, &promise.op);
    if (status < 0)
        return status;
    promise.token = gyre_op_token(promise.op);
    promise.spawned = &promise;
    std::exchange(work.coroutine, nullptr).resume();
    return 0;
}

} // namespace gyre

#endif
