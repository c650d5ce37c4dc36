/* What a statement's text says about the state that it leaves in its session, for the connection's next user. */
#ifndef GYRE_POSTGRES_SESSION_H
#define GYRE_POSTGRES_SESSION_H

/** Each effect outranks those before it. */
typedef enum gyre__session_effect {
    GYRE__SESSION_UNCHANGED,
    GYRE__SESSION_MAY_CHANGE, /* A DO block, for example, may leave something behind. */
    GYRE__SESSION_CHANGES,    /* The statement makes a lock, a setting or an object that is meant for later ones. */
} gyre__session_effect;

gyre__session_effect gyre__session_effect_of(const char *first_word);

#endif
