#ifndef GYRE_PROMISE_H
#define GYRE_PROMISE_H
#endif
