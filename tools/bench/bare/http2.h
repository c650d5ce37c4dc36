#ifndef GYRE_BENCH_BARE_HTTP2_H
#define GYRE_BENCH_BARE_HTTP2_H

void serve_http2_on_ring(void);

#endif
