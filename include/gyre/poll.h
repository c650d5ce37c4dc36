#ifndef GYRE_POLL_H
#define GYRE_POLL_H
#endif
