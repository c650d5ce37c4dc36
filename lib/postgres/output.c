#include "postgres/output.h"

#include "postgres/connection.h"

#include <netinet/tcp.h>

static bool write_query(PGconn *pq, const gyre__query *query)
{
    const char *name = query->statement_name;
    int count = query->parameter_count;
    if (query->preparing && !PQsendPrepare(pq, name, query->sql, 0, NULL))
        return false;
    if (!(name ? PQsendQueryPrepared(pq, name, count, query->parameters, NULL, NULL, 0)
               : PQsendQueryParams(pq, query->sql, count, NULL, query->parameters, NULL, NULL, 0)))
        return false;
#ifdef LIBPQ_HAS_SEND_PIPELINE_SYNC
    return PQsendPipelineSync(pq);
#else
    return PQpipelineSync(pq);
#endif
}

/* Before version 17, libpq writes to the socket at each Sync, so the socket is corked to make one packet of them. */
static void cork(const PGconn *pq, gyre__postgres_batch batch, int on)
{
#ifdef LIBPQ_HAS_SEND_PIPELINE_SYNC
    (void)pq, (void)batch, (void)on;
#else
    if (batch.is_tcp && batch.count > 1)
        setsockopt(PQsocket(pq), IPPROTO_TCP, TCP_CORK, &on, sizeof on);
#endif
}

bool gyre__postgres_write(PGconn *pq, gyre__postgres_batch batch)
{
    bool working = true;
    gyre__query *query = NULL;
    cork(pq, batch, 1);
    for (size_t i = 0; i < batch.count; i++) {
        query = query ? GYRE__OWNER(query->link.next, gyre__query, link) : batch.first;
        if (working)
            working = write_query(pq, query);
        else
            query->repeatable = true;
    }
    cork(pq, batch, 0);
    return working;
}
