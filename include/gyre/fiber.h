#ifndef GYRE_FIBER_H
#define GYRE_FIBER_H
#endif
