#include "postgres/sql.h"

#include "base/ascii.h"

#include <ctype.h>
#include <string.h>

enum {
    SEARCH_LIMIT_BYTES = 16 << 10
};

/* PostgreSQL's block comments nest. */
static const char *skip_comment(const char *sql)
{
    if (sql[0] == '-' && sql[1] == '-')
        return sql + strcspn(sql, "\r\n");
    if (sql[0] != '/' || sql[1] != '*')
        return sql;
    for (unsigned depth = 0; *(sql += strcspn(sql, "/*")); sql++) {
        if (sql[0] == '/' && sql[1] == '*')
            depth++, sql++;
        else if (sql[0] == '*' && sql[1] == '/' && (sql++, --depth == 0))
            return sql + 1;
    }
    return sql;
}

const char *gyre__sql_first_word(const char *sql)
{
    for (size_t skipped = 1; skipped > 0; sql += skipped)
        skipped = (size_t)(skip_comment(sql + strspn(sql, " \t\r\n\f\v;(")) - sql);
    return sql;
}

static bool is_in_word(char one)
{
    return isalnum((unsigned char)one) || one == '_' || one == '.';
}

const char *gyre__sql_next_word(const char *word)
{
    while (is_in_word(*word))
        word++;
    return gyre__sql_first_word(word);
}

bool gyre__sql_word_is(const char *word, const char *const *choices)
{
    for (; *choices; choices++) {
        size_t size = strlen(*choices);
        if (gyre__same_letters(word, *choices, size) && !is_in_word(word[size]))
            return true;
    }
    return false;
}

gyre__sql_kind gyre__sql_kind_of(const char *first_word)
{
    static const char *const reads[] = {"select", "values", NULL};
    static const char *const writes[] = {"insert", "update", "delete", "merge", "with", NULL};
    if (gyre__sql_word_is(first_word, reads))
        return GYRE__SQL_READ;
    return gyre__sql_word_is(first_word, writes) ? GYRE__SQL_WRITE : GYRE__SQL_OTHER;
}

bool gyre__sql_may_lock_rows(const char *sql)
{
    static const char *const keyword[] = {"for", NULL}, *const strengths[] = {"update", "share", "no", "key", NULL};
    if (strnlen(sql, SEARCH_LIMIT_BYTES) == SEARCH_LIMIT_BYTES)
        return true;
    for (const char *at = sql; (at = strpbrk(at, "fF")); at++)
        if (gyre__sql_word_is(at, keyword) && gyre__sql_word_is(gyre__sql_next_word(at), strengths))
            return true;
    return false;
}
