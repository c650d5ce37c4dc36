#ifndef GYRE_UDP_H
#define GYRE_UDP_H
#endif
