#ifndef GYRE_PATH_H
#define GYRE_PATH_H
#endif
