#ifndef GYRE_CHANNEL_H
#define GYRE_CHANNEL_H
#endif
