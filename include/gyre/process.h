#ifndef GYRE_PROCESS_H
#define GYRE_PROCESS_H
#endif
