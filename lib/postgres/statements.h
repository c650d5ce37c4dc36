/* The statements that have been prepared on one connection, found by their text. */
#ifndef GYRE_POSTGRES_STATEMENTS_H
#define GYRE_POSTGRES_STATEMENTS_H

#include "base/list.h"
#include "base/table.h"

enum {
    GYRE__STATEMENT_LIMIT = 256,
    GYRE__STATEMENT_LIMIT_BYTES = 64 << 10,
};

typedef struct gyre__statement {
    gyre__entry entry;
    gyre__link link;
    bool ready;     /* The server has accepted it. */
    bool forgotten; /* It is no longer in the table. */
    char name[24];
    char sql[];
} gyre__statement;

typedef struct gyre__statements {
    gyre__table table;
    gyre__list known, forgotten;
    size_t count; /* In both lists, and so on the server. */
    unsigned last_number;
} gyre__statements;

gyre__statement *gyre__statement_find(const gyre__statements *statements, const char *sql);

/** @return A new statement that is not ready, or NULL past the limits or with no memory. */
gyre__statement *gyre__statement_add(gyre__statements *statements, const char *sql);

void gyre__statement_remove(gyre__statements *statements, gyre__statement *statement);

/** Makes later queries prepare their statements again. The old ones last until gyre__statements_clear(). */
void gyre__statements_forget(gyre__statements *statements);
void gyre__statements_clear(gyre__statements *statements);

#endif
