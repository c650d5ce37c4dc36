#ifndef GYRE_POOL_H
#define GYRE_POOL_H
#endif
