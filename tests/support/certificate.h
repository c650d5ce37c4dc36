#ifndef GYRE_TESTS_CERTIFICATE_H
#define GYRE_TESTS_CERTIFICATE_H

#include "support/program.h"

/** Writes loopback.pem, which holds a self-signed certificate for 127.0.0.1 and its key. */
static inline void make_loopback_certificate(void)
{
    OK(run_shell("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=loopback "
                 "-addext subjectAltName=IP:127.0.0.1 -keyout - >loopback.pem")
           .status);
}

#endif
