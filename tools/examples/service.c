/* service --postgres CONNINFO [--port N] [--threads N]: a JSON service that keeps notes in PostgreSQL. */
#include <gyre/postgres.h>
#include <gyre/web.h>

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static const char *conninfo;

/* Takes over `value`. */
static void send_json(gyre_http_request *request, int status, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    gyre_http_add_header(request, "Content-Type", "application/json");
    gyre_http_respond(request, text ? status : 500, text, text ? strlen(text) : 0);
    free(text);
    json_decref(value);
}

/* Responds with the note that a statement returns. The query is cancelled if the client leaves or the time runs out. */
static void send_note(gyre_http_request *request, int status, const char *sql, const char *parameter)
{
    gyre_result rows = gyre_await(gyre_postgres_query, gyre_core_self()->user, sql, (const char *[]){parameter, NULL});
    bool is_bad_value = strncmp(gyre_postgres_sqlstate(&rows), "22", 2) == 0; /* Class 22 is "data exception". */
    if (rows.status == 0 && rows.count > 0) {
        json_int_t id = strtoll(gyre_postgres_value(&rows, 0, 0), NULL, 10);
        send_json(request, status, json_pack("{sIss}", "id", id, "text", gyre_postgres_value(&rows, 0, 1)));
    } else if (status == 200 && (rows.status == 0 || is_bad_value)) {
        send_json(request, 404, json_pack("{ss}", "error", "there is no such note"));
    } else {
        gyre_command_warn("%s: %s", gyre_http_target(request), gyre_postgres_error(&rows));
        const char *error = is_bad_value ? "the database cannot store this text" : "the database has failed";
        send_json(request, is_bad_value ? 400 : 503, json_pack("{ss}", "error", error));
    }
    gyre_result_release(&rows);
}

static void get_note(void *arg, gyre_http_request *request)
{
    (void)arg;
    send_note(request, 200, "select id, text from notes where id = $1", gyre_http_param(request, "id"));
}

static void add_note(void *arg, gyre_http_request *request)
{
    (void)arg;
    const char *text = NULL;
    json_error_t error = {.text = "the body cannot be read"};
    gyre_result body = gyre_await(gyre_http_read_all, request);
    size_t bom = body.status == 0 && strncmp(body.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_t *note = body.status == 0 ? json_loadb((char *)body.data + bom, body.count - bom, 0, &error) : NULL;
    if (note && json_unpack_ex(note, &error, 0, "{ss}", "text", &text) == 0)
        send_note(request, 201, "insert into notes (text) values ($1) returning id, text", text);
    else
        send_json(request, 400, json_pack("{so}", "error", json_string(error.text) ?: json_string("invalid JSON")));
    json_decref(note);
    gyre_result_release(&body);
}

static void check_conninfo(void *arg)
{
    (void)arg;
    char problem[256];
    if (gyre_postgres_check(conninfo, problem, sizeof problem) < 0)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--postgres: %s", problem);
}

/* Each core has a pool of its own. The lock keeps servers that start together from both creating the table. */
static int connect_database(void *arg, gyre_core *core)
{
    (void)arg;
    gyre_postgres *pool = NULL;
    int status = gyre_postgres_create(core->loop, conninfo, NULL, &pool);
    core->user = pool;
    if (status < 0 || core->index > 0)
        return status;
    const char *sql = "do $$ begin perform pg_advisory_xact_lock(hashtext('notes'));"
                      "create table if not exists notes (id bigserial primary key, text text not null); end $$";
    gyre_result created = gyre_await(gyre_postgres_query, pool, sql, NULL);
    if (created.status < 0) {
        gyre_command_warn("%s", gyre_postgres_error(&created));
        gyre_postgres_close(pool, NULL, NULL);
    }
    gyre_result_release(&created);
    return created.status;
}

static void close_database(void *arg, gyre_core *core)
{
    (void)arg;
    gyre_postgres_close(core->user, NULL, NULL);
}

static const gyre_http_route routes[] = {
    {"GET /notes/{id}", get_note, .timeout_ns = 5 * GYRE_SECOND},
    {"POST /notes", add_note, .timeout_ns = 5 * GYRE_SECOND},
    {0},
};

int main(int argc, char **argv)
{
    const gyre_flag flags[] = {{"postgres", "CONNINFO", "the database", .text = &conninfo, .required = true}, {0}};
    gyre_web_options options = {routes, .prepare = check_conninfo, .start = connect_database, .finish = close_database};
    options.http.body_limit_bytes = 1 << 20;
    options.command = (gyre_command){"Keeps notes in PostgreSQL: POST /notes and GET /notes/ID.", .flags = flags};
    return gyre_web_main(argc, argv, &options);
}
