/* Sharing a room between servers through Redis. Unless bridge_prepare() was called, the rest do nothing. */
#ifndef BRIDGE_H
#define BRIDGE_H

#include <gyre/topic.h>
#include <gyre/web.h>

/* What other servers send will be published to `topic`. It exits if the URL is bad. */
void bridge_prepare(const char *url, gyre_topic *topic);

/* These are for gyre_web_options, and run on each core. */
int bridge_start(void *arg, gyre_core *core);
void bridge_finish(void *arg, gyre_core *core);

/* Sends a message to the other servers. It awaits while Redis is far behind. */
void bridge_send(const gyre_message *message);

#endif
