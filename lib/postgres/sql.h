#ifndef GYRE_POSTGRES_SQL_H
#define GYRE_POSTGRES_SQL_H

#include <stdbool.h>
#include <stddef.h>

/** @return Where a statement's first word begins, after any comments. */
const char *gyre__sql_first_word(const char *sql);

/** @return Where the token after `token` begins. A token is a word, a literal, a quoted name or another character. */
const char *gyre__sql_next_token(const char *token);

/** Whether the word that begins at `word` is one of `choices`, in any case. They are in lower case and end in NULL. */
bool gyre__sql_word_is(const char *word, const char *const *choices);
#define GYRE__WORD_IS(word, ...) gyre__sql_word_is(word, (const char *const[]){__VA_ARGS__, NULL})

/** A read or a write is rolled back whole if it fails. Another statement, such as CALL, may commit part of its work. */
typedef enum gyre__sql_kind {
    GYRE__SQL_READ,
    GYRE__SQL_WRITE,
    GYRE__SQL_OTHER,
} gyre__sql_kind;

gyre__sql_kind gyre__sql_kind_of(const char *first_word);

/** Whether a statement may have a clause such as FOR UPDATE. A long one is not searched, and is assumed to. */
bool gyre__sql_may_lock_rows(const char *sql);

#endif
