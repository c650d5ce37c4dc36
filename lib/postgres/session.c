#include "postgres/session.h"

#include "base/ascii.h"
#include "postgres/sql.h"

#include <string.h>

static const char *next(const char *token)
{
    return gyre__sql_next_token(token);
}

/* Most statements have no part of a name that matters, and this finds that out faster than reading their tokens. */
static bool has_hint(const char *sql)
{
    for (const char *at = sql; (at = strpbrk(at, "_mM")); at++)
        if (*at == '_' ? gyre__same_letters(at, "_lock", 5) || gyre__same_letters(at, "_config", 7)
                       : at > sql && gyre__same_letters(at - 1, "emp", 3))
            return true;
    return false;
}

static bool has_pair(const char *token, const char *first, const char *second)
{
    for (; *token; token = next(token))
        if (GYRE__WORD_IS(token, first) && GYRE__WORD_IS(next(token), second))
            return true;
    return false;
}

/* `token` is a call's opening parenthesis. Arguments that call set_config() again are not read, to bound the time. */
static bool third_argument_is_true(const char *token)
{
    int depth = 0, commas = 0;
    do {
        depth += (*token == '(' || *token == '[') - (*token == ')' || *token == ']');
        commas += depth == 1 && *token == ',';
        token = next(token);
    } while (*token && depth > 0 && commas < 2 && !GYRE__WORD_IS(token, "set_config"));
    return commas == 2 && GYRE__WORD_IS(token + (*token == '\''), "true", "t", "on");
}

static bool calls_session_function(const char *token)
{
    for (; *token; token = next(token)) {
        const char *name = token + (*token == '"');
        if (GYRE__WORD_IS(name, "pg_advisory_lock", "pg_advisory_lock_shared", "pg_try_advisory_lock",
                          "pg_try_advisory_lock_shared", "set_config") &&
            *next(token) == '(' && !(GYRE__WORD_IS(name, "set_config") && third_argument_is_true(next(token))))
            return true;
    }
    return false;
}

/* `token` follows CREATE or SELECT's INTO. In `INTO temp FROM`, the word is a table's name. */
static bool names_temporary_object(const char *token)
{
    while (GYRE__WORD_IS(token, "or", "replace", "global", "local"))
        token = next(token);
    if (GYRE__WORD_IS(token, "temp", "temporary"))
        return *next(token) != '.' && !GYRE__WORD_IS(next(token), "from");
    for (; *token && *token != '(' && !GYRE__WORD_IS(token, "as", "from", "into"); token = next(token))
        if (GYRE__WORD_IS(token + (*token == '"'), "pg_temp") && *next(token) == '.')
            return true;
    return false;
}

static bool selects_into_temporary_table(const char *token)
{
    for (const char *previous = token; *token; previous = token, token = next(token))
        if (GYRE__WORD_IS(token, "into") && !GYRE__WORD_IS(previous, "insert", "merge") &&
            names_temporary_object(next(token)))
            return true;
    return false;
}

static gyre__session_effect effect_of_other(const char *word)
{
    if ((GYRE__WORD_IS(word, "create") && names_temporary_object(next(word)) && !has_pair(word, "commit", "drop")) ||
        (GYRE__WORD_IS(word, "declare") && has_pair(word, "with", "hold")) ||
        (GYRE__WORD_IS(word, "prepare") && !GYRE__WORD_IS(next(word), "transaction")))
        return GYRE__SESSION_CHANGES;
    /* A statement such as GRANT names a function without calling it. */
    bool may_change = GYRE__WORD_IS(word, "do") ||
                      (has_hint(word) && (GYRE__WORD_IS(word, "explain") || calls_session_function(word)));
    return may_change ? GYRE__SESSION_MAY_CHANGE : GYRE__SESSION_UNCHANGED;
}

gyre__session_effect gyre__session_effect_of(const char *first_word)
{
    if (gyre__sql_kind_of(first_word) == GYRE__SQL_OTHER)
        return effect_of_other(first_word);
    bool changes =
        has_hint(first_word) && (calls_session_function(first_word) || selects_into_temporary_table(first_word));
    return changes ? GYRE__SESSION_CHANGES : GYRE__SESSION_UNCHANGED;
}
