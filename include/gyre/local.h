#ifndef GYRE_LOCAL_H
#define GYRE_LOCAL_H
#endif
