#include "postgres/sql.h"

#include "base/ascii.h"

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

static const char *skip_blanks(const char *sql, const char *blanks)
{
    for (size_t skipped = 1; skipped > 0; sql += skipped)
        skipped = (size_t)(skip_comment(sql + strspn(sql, blanks)) - sql);
    return sql;
}

const char *gyre__sql_first_word(const char *sql)
{
    return skip_blanks(sql, " \t\r\n\f\v;(");
}

static bool is_letter(char one)
{
    return ((one | 0x20) >= 'a' && (one | 0x20) <= 'z') || one == '_' || (unsigned char)one >= 0x80;
}

static bool is_in_word(char one)
{
    return is_letter(one) || (one >= '0' && one <= '9') || one == '$';
}

/* `stops` has the quote, and a backslash if that escapes. A doubled quote stands for itself. */
static const char *skip_quoted(const char *sql, const char *stops)
{
    for (sql++; *(sql += strcspn(sql, stops)); sql += 2)
        if (!sql[1] || (sql[0] != '\\' && sql[1] != sql[0]))
            return sql + 1;
    return sql;
}

/* A dollar sign begins a parameter, or a literal such as $tag$text$tag$. */
static const char *skip_dollar(const char *sql)
{
    size_t size = 1;
    while (sql[size] != '$' && (size == 1 ? is_letter(sql[size]) : is_in_word(sql[size])))
        size++;
    if (sql[size++] != '$')
        return sql + 1;
    const char *end = sql + size;
    while (*(end = strchrnul(end, '$')) && strncmp(end, sql, size) != 0)
        end++;
    return *end ? end + size : end;
}

static const char *skip_token(const char *token)
{
    if (*token == '\'' || *token == '"')
        return skip_quoted(token, *token == '"' ? "\"" : "'");
    if ((*token | 0x20) == 'e' && token[1] == '\'')
        return skip_quoted(token + 1, "'\\");
    if (*token == '$')
        return skip_dollar(token);
    if (!is_in_word(*token))
        return token + (*token != '\0');
    while (is_in_word(*token))
        token++;
    return token;
}

const char *gyre__sql_next_token(const char *token)
{
    return skip_blanks(skip_token(token), " \t\r\n\f\v");
}

bool gyre__sql_word_is(const char *word, const char *const *choices)
{
    for (; *choices; choices++) {
        if ((*word | 0x20) != **choices)
            continue;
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
        if (gyre__sql_word_is(at, keyword) && gyre__sql_word_is(gyre__sql_next_token(at), strengths))
            return true;
    return false;
}
