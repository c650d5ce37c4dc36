#include "postgres/session.h"

#include "base/ascii.h"
#include "postgres/sql.h"

#include <string.h>

enum {
    /* Reading this much takes up to 2 ms. A longer statement costs the server far more than a reset does. */
    READ_LIMIT_BYTES = 256 << 10
};

static const char *next(const char *token)
{
    return gyre__sql_next_token(token);
}

/* Most statements have no name that matters, and this finds that out faster than reading their tokens. */
static bool has_hint(const char *sql)
{
    for (const char *at = sql + strnlen(sql, 3); (at = strpbrk(at, "_mM")); at++)
        if (*at == '_' ? gyre__same_letters(at, "_advisory_lock", 14) || gyre__same_letters(at - 3, "set_config", 10) ||
                             gyre__same_letters(at - 2, "pg_settings", 11)
                       : GYRE__WORD_IS(at - 2, "temp", "temporary"))
            return true;
    return false;
}

static const char *unquoted(const char *token)
{
    return token + (*token == '"' || *token == '\'');
}

static bool has_pair(const char *token, const char *first, const char *second)
{
    for (; *token; token = next(token))
        if (GYRE__WORD_IS(token, first) && GYRE__WORD_IS(next(token), second))
            return true;
    return false;
}

/* `token` is the call's opening parenthesis. Arguments that call set_config() again are not read, to bound the time. */
static gyre__session_effect effect_of_set_config(const char *token)
{
    int depth = 0, commas = 0;
    do {
        depth += (*token == '(' || *token == '[') - (*token == ')' || *token == ']');
        commas += depth == 1 && *token == ',';
        token = next(token);
    } while (*token && depth > 0 && commas < 2 && !GYRE__WORD_IS(unquoted(token), "set_config"));
    if (commas < 2 || !GYRE__WORD_IS(token, "true", "false") || *next(token) != ')')
        return GYRE__SESSION_MAY_CHANGE;
    return GYRE__WORD_IS(token, "true") ? GYRE__SESSION_UNCHANGED : GYRE__SESSION_CHANGES;
}

/* `token` follows CREATE or SELECT's INTO. In `INTO temp FROM`, the word is a table's name. */
static bool names_temporary_object(const char *token)
{
    while (GYRE__WORD_IS(token, "or", "replace", "global", "local"))
        token = next(token);
    if (GYRE__WORD_IS(token, "temp", "temporary"))
        return !strchr(".;", *next(token)) && !GYRE__WORD_IS(next(token), "from", "where");
    for (; *token && *token != '(' && !GYRE__WORD_IS(token, "as", "from", "into"); token = next(token))
        if (GYRE__WORD_IS(unquoted(token), "pg_temp") && *next(token) == '.')
            return true;
    return false;
}

/* A search path that begins with pg_temp makes new tables temporary, and an UPDATE of pg_settings is a SET. */
static gyre__session_effect effect_of_token(const char *token, const char *previous, gyre__sql_kind kind)
{
    const char *name = unquoted(token);
    if (GYRE__WORD_IS(name, "pg_advisory_lock", "pg_advisory_lock_shared", "pg_try_advisory_lock",
                      "pg_try_advisory_lock_shared") &&
        *next(token) == '(')
        return GYRE__SESSION_CHANGES;
    if (GYRE__WORD_IS(name, "set_config") && *next(token) == '(')
        return effect_of_set_config(next(token));
    if (GYRE__WORD_IS(token, "into") && !GYRE__WORD_IS(previous, "insert", "merge") &&
        names_temporary_object(next(token)))
        return GYRE__SESSION_CHANGES;
    bool may_change = GYRE__WORD_IS(name, "pg_temp") || (kind != GYRE__SQL_READ && GYRE__WORD_IS(name, "pg_settings"));
    return may_change ? GYRE__SESSION_MAY_CHANGE : GYRE__SESSION_UNCHANGED;
}

static gyre__session_effect effect_of_tokens(const char *token, gyre__sql_kind kind)
{
    gyre__session_effect effect = GYRE__SESSION_UNCHANGED;
    for (const char *previous = token; *token; previous = token, token = next(token)) {
        gyre__session_effect found = effect_of_token(token, previous, kind);
        effect = found > effect ? found : effect;
    }
    return effect;
}

static gyre__session_effect effect_of_other(const char *word)
{
    if ((GYRE__WORD_IS(word, "create") && names_temporary_object(next(word)) && !has_pair(word, "commit", "drop")) ||
        (GYRE__WORD_IS(word, "declare") && has_pair(word, "with", "hold")) ||
        (GYRE__WORD_IS(word, "prepare") && !GYRE__WORD_IS(next(word), "transaction")))
        return GYRE__SESSION_CHANGES;
    /* A statement such as GRANT names a function without calling it. */
    bool may_change = GYRE__WORD_IS(word, "do") ||
                      (has_hint(word) && (GYRE__WORD_IS(word, "explain") ||
                                          effect_of_tokens(word, GYRE__SQL_OTHER) != GYRE__SESSION_UNCHANGED));
    return may_change ? GYRE__SESSION_MAY_CHANGE : GYRE__SESSION_UNCHANGED;
}

gyre__session_effect gyre__session_effect_of(const char *first_word)
{
    if (strnlen(first_word, READ_LIMIT_BYTES + 1) > READ_LIMIT_BYTES)
        return GYRE__SESSION_MAY_CHANGE;
    gyre__sql_kind kind = gyre__sql_kind_of(first_word);
    if (kind == GYRE__SQL_OTHER)
        return effect_of_other(first_word);
    return has_hint(first_word) ? effect_of_tokens(first_word, kind) : GYRE__SESSION_UNCHANGED;
}
