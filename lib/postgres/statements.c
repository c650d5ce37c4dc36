#include "postgres/statements.h"

#include <stdio.h>

gyre__statement *gyre__statement_find(const gyre__statements *statements, const char *sql)
{
    size_t size = strnlen(sql, GYRE__STATEMENT_LIMIT_BYTES + 1);
    if (size > GYRE__STATEMENT_LIMIT_BYTES)
        return NULL;
    uint64_t hash = gyre__hash_bytes(sql, size);
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&statements->table, hash, entry));) {
        gyre__statement *found = GYRE__OWNER(entry, gyre__statement, entry);
        if (strcmp(found->sql, sql) == 0)
            return found;
    }
    return NULL;
}

gyre__statement *gyre__statement_add(gyre__statements *statements, const char *sql)
{
    size_t size = strnlen(sql, GYRE__STATEMENT_LIMIT_BYTES + 1);
    if (statements->count >= GYRE__STATEMENT_LIMIT || size > GYRE__STATEMENT_LIMIT_BYTES)
        return NULL;
    gyre__statement *self = calloc(1, sizeof *self + size + 1);
    if (!self || gyre__table_insert(&statements->table, &self->entry, gyre__hash_bytes(sql, size)) < 0) {
        free(self);
        return NULL;
    }
    snprintf(self->name, sizeof self->name, "gyre_%u", ++statements->last_number);
    memcpy(self->sql, sql, size);
    gyre__list_push(&statements->known, &self->link);
    statements->count++;
    return self;
}

void gyre__statement_remove(gyre__statements *statements, gyre__statement *statement)
{
    if (!statement->forgotten)
        gyre__table_remove(&statements->table, &statement->entry);
    statements->count--;
    gyre__unlink(&statement->link);
    free(statement);
}

void gyre__statements_forget(gyre__statements *statements)
{
    GYRE__EACH (link, &statements->known) {
        gyre__statement *statement = GYRE__OWNER(link, gyre__statement, link);
        gyre__table_remove(&statements->table, &statement->entry);
        statement->forgotten = true;
    }
    gyre__list_append(&statements->forgotten, &statements->known);
}

void gyre__statements_clear(gyre__statements *statements)
{
    gyre__statements_forget(statements);
    GYRE__EACH (link, &statements->forgotten)
        gyre__statement_remove(statements, GYRE__OWNER(link, gyre__statement, link));
    gyre__table_free(&statements->table);
}
