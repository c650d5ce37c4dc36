#ifndef GYRE_BATCHER_H
#define GYRE_BATCHER_H
#endif
