/* Bodies that Node's zlib module has compressed. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

CLIENT_SUITE(decompress);

static char coded[1 << 22];

/* @return The size of `expression`, in which `large` is the pattern and `z` is the module. */
static size_t compress(const char *expression)
{
    write_pattern_file("large", FILE_BYTES);
    OK(run_shell("node -e 'const z = zlib, large = fs.readFileSync(\"large\"), quick = {params: {1: 2}};"
                 "fs.writeFileSync(\"coded\", %s)'",
                 expression)
           .status);
    FILE *file = fopen("coded", "re");
    size_t size = fread(coded, 1, sizeof coded, file);
    fclose(file);
    return size;
}

static void send_coded(const char *coding, size_t size)
{
    gyre_stream *peer = pick_up();
    if (!strstr(hear_request(peer), coding)) {
        hang_up(peer);
        gyre_loop_destroy(loop);
        loop = NULL;
        cr_skip_test("the library was built without %s", coding);
    }
    say(peer, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Encoding: %s\r\nContent-Length: %zu\r\n\r\n", coding,
        size);
    OK(gyre_write(peer, coded, size, NULL, NULL, NULL));
}

static gyre_result fetch_coded(const char *coding, size_t size)
{
    outcome pending = {0};
    START(&pending, .decompress = true);
    send_coded(coding, size);
    return wait_for(&pending);
}

static void expect_decoded(const char *coding, size_t size)
{
    gyre_result result = fetch_coded(coding, size);
    OK(result.status);
    IS(((gyre_http_response *)result.data)->header_count, 1);
    expect_pattern_body(result, FILE_BYTES, 0);
    gyre_stream *stream = OPEN(.decompress = true);
    send_coded(coding, size);
    expect_pattern_from(stream, FILE_BYTES, 0);
    expect_end(stream);
    OK(close_stream(stream));
    FAILS(fetch_coded(coding, size - 1), -EBADMSG, "incomplete");
    FAILS(fetch_coded(coding, size + 3), -EBADMSG, "damaged");
    ANSWERS(fetch_coded(coding, 0), 200, "");
}

Test(decompress, gzip_of_several_members_is_decoded_and_a_cut_one_fails)
{
    expect_decoded(
        "gzip",
        compress("Buffer.concat([large.subarray(0, 1 << 17), large.subarray(1 << 17)].map(b => z.gzipSync(b)))"));
}

Test(decompress, brotli_is_decoded_and_a_cut_one_fails)
{
    expect_decoded("br", compress("z.brotliCompressSync(large, quick)"));
}

Test(decompress, the_limits_count_decoded_bytes)
{
    size_t size = compress("z.brotliCompressSync(Buffer.alloc(9 << 20), quick)");
    use_client((gyre_http_client_options){.body_limit_bytes = 1 << 20, .decompressed_limit_bytes = 2 << 20});
    FAILS(fetch_coded("br", size), -EMSGSIZE, "response's body");
    gyre_stream *stream = OPEN(.decompress = true);
    send_coded("br", size);
    uint64_t read_bytes = 0;
    IS(read_to_end(stream, &read_bytes), -EMSGSIZE);
    IS(read_bytes, 2 << 20);
    OK(close_stream(stream));
}

Test(decompress, a_body_that_grew_when_it_was_compressed_may_fill_the_limit)
{
    size_t size = compress("z.gzipSync(large, {level: 0})");
    cr_assert_gt(size, FILE_BYTES);
    use_client((gyre_http_client_options){.body_limit_bytes = FILE_BYTES});
    expect_pattern_body(fetch_coded("gzip", size), FILE_BYTES, 0);
    use_client((gyre_http_client_options){.body_limit_bytes = FILE_BYTES - 1});
    FAILS(fetch_coded("gzip", size), -EMSGSIZE, "response's body");
}

Test(decompress, a_call_that_does_not_ask_gets_the_body_as_it_was_sent)
{
    outcome pending = {0};
    START(&pending);
    answer_with(pick_up(), "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 3\r\n\r\nraw");
    ANSWERS(wait_for(&pending), 200, "raw");
}
