#include "postgres/sql.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* PostgreSQL's block comments nest. */
static const char *skip_comment(const char *sql)
{
    if (sql[0] == '-' && sql[1] == '-')
        return strchrnul(sql, '\n');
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
        skipped = (size_t)(skip_comment(sql + strspn(sql, " \t\r\n\f;(")) - sql);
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
        if (strncasecmp(word, *choices, size) == 0 && !is_in_word(word[size]))
            return true;
    }
    return false;
}
