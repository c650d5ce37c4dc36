/*
 * A request's query, cookies, form and uploads. Link with libgyre-http.
 *
 * Values are decoded, and valid until the request ends. They are the client's bytes, which need not be valid UTF-8.
 * Names are compared exactly. The calls that find one value give the first with that name, and NULL if there is none or
 * it has a NUL in it. The calls that list values give all `count` in the order sent, with their sizes.
 */
#ifndef GYRE_HTTP_FORM_H
#define GYRE_HTTP_FORM_H

#include <gyre/http.h>

GYRE_BEGIN_DECLS

/** "+" is a space, a name without "=" has the value "", and a "%" that starts no escape stays as it is. */
const char *gyre_http_query_value(gyre_http_request *request, const char *name);
const gyre_http_field *gyre_http_query_values(gyre_http_request *request, size_t *count);

/** A cookie's value is as it was set, without any quotes around it. Escapes are not decoded. */
const char *gyre_http_cookie(gyre_http_request *request, const char *name);
const gyre_http_field *gyre_http_cookies(gyre_http_request *request, size_t *count);

/*
 * Forms and uploads. Read a body either with gyre_http_read_form(), or with gyre_http_next_part() and
 * gyre_http_read_part(), or with the calls of http.h. Each returns -EBUSY while another read is pending, and
 * -EINVAL once one of the other two ways has taken any of the body.
 *
 * They fail as gyre_http_read() does. After -EBADMSG (malformed or cut short), -EMSGSIZE (past a limit) or -EMEDIUMTYPE
 * (another Content-Type), the server has sent 400, 413 or 415, and the handler has only to end the request.
 * gyre_result_explain() gives the cause.
 */

/** Zero means the default in every field. The server's `body_limit_bytes` applies as well. */
typedef struct gyre_http_form_limits {
    uint32_t field_count; /**< Fields of a form, or parts of an upload: 10,000. */
    size_t form_bytes;    /**< The body that gyre_http_read_form() takes into memory: 10 MiB, and at most 1 GiB. */
    uint64_t part_bytes;  /**< The content of one part: no limit. */
} gyre_http_form_limits;

/** @return 0, or -EALREADY once reading has begun. */
GYRE_MUST_USE int gyre_http_set_form_limits(gyre_http_request *request, const gyre_http_form_limits *limits);

/**
 * Reads a whole form into memory. Its type is application/x-www-form-urlencoded or multipart/form-data, in which case
 * the value of a file is its content. A request with no body is an empty form. `count` is the number of fields.
 */
GYRE_MUST_USE int gyre_http_read_form(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** These find nothing until gyre_http_read_form() has succeeded. */
const char *gyre_http_form_value(gyre_http_request *request, const char *name);
const gyre_http_field *gyre_http_form_values(gyre_http_request *request, size_t *count);

/** The head of one part of a multipart/form-data body. A head may take 16 KiB. */
typedef struct gyre_http_part {
    const char *name;
    const char *type; /**< Its Content-Type, or "". */

    /**
     * NULL unless the part is a file, and "" for a file input that was left empty. Otherwise it is safe to use as a
     * name in a directory: it is the last component of `file_path`, with "_" for a control character, for "." and for
     * "..". It may still begin with a dot, be too long, or be the name of a file that you have.
     */
    const char *file_name;
    const char *file_path; /**< The name as the client sent it, with any directories. Never open it unchecked. */
} gyre_http_part;

/**
 * Moves to the next part of a multipart/form-data body, and skips what is unread of the current one.
 *
 * The result lends a gyre_http_part at `data` until the next call of this function or the end of the request. A status
 * of 0 with no `data` means that the whole body has arrived and has no more parts.
 */
GYRE_MUST_USE int gyre_http_next_part(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Reads the next bytes of the current part, and lends them as gyre_http_read() does. A count of 0 with a status of 0
 * means that the part is whole: it comes only after the boundary that ends the part.
 *
 * @return 0, or -EINVAL if there is no current part.
 */
GYRE_MUST_USE int gyre_http_read_part(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg);

GYRE_END_DECLS

#endif
