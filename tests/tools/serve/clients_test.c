/* The programs that people fetch with. */
#include "tools/serve/served.h"

SERVE_SUITE(clients);

Test(clients, curl_downloads_resumes_decompresses_and_follows_redirects)
{
    START();
    SHELL("curl -fsS -o one $URL/large -o two $URL/f && cmp one www/large && cmp two www/f");
    SHELL("truncate -s 1234567 one && curl -fsS -C - -o one $URL/large && cmp one www/large");
    SHELL("seq 9999 >www/d/index.html && gzip -k www/d/index.html && "
          "curl -fsSL --compressed -D head $URL/d | cmp - www/d/index.html && grep -q 'Encoding: gzip' head");
    SAME(SHELL("printf x >www/gr\xc3\xbc\xc3\x9f && curl -fsS $URL/gr\xc3\xbc\xc3\x9f").output, "x");
    SAME(SHELL("curl -sS -T www/large $URL/large").output, "405 Method Not Allowed\n");
}

Test(clients, wget_resumes_keeps_by_timestamp_and_mirrors_a_listing)
{
    START("--list");
    SHELL("head -c 1000 www/large >large && wget -c -S $URL/large 2>log && grep -q ' 206 ' log && cmp large www/large");
    SHELL("wget -c -S $URL/large 2>log && grep -q ' 416 ' log && cmp large www/large");
    SHELL("touch -d yesterday www/f && wget -qN $URL/f && wget -N -S $URL/f 2>log && grep -q ' 304 ' log");
    SHELL("echo new >www/f && wget -qN $URL/f && cmp f www/f");
    SHELL("echo x >'www/d/a b#\xc3\xbc' && wget -q -r -nH -P copy -R 'index.html*' --restrict-file-names=nocontrol "
          "$URL/ && diff -r copy www");
}

Test(clients, aria2_downloads_ranges_in_parallel)
{
    START("--log", "log");
    write_pattern_file("www/larger", 16 << 20);
    SHELL("aria2c -q --no-conf --async-dns=false -x4 -s4 -k1M --max-download-limit=16M $URL/larger");
    SHELL("cmp larger www/larger");
    while (run_shell("grep -q '\" 206 ' log").status != 0)
        continue;
}

Test(clients, wrk_sees_no_error)
{
    START();
    transcript run = SHELL("wrk -t1 -c16 -d1s --timeout 60s $URL/f");
    cr_assert(strstr(run.output, " requests in ") && !strstr(run.output, " 0 requests in "), "%s", run.output);
    cr_assert(!strstr(run.output, "Socket errors") && !strstr(run.output, "Non-2xx"), "%s", run.output);
}

Test(clients, a_file_over_4_gib_has_its_size_and_can_be_resumed)
{
    START();
    SHELL("cp www/large www/huge && truncate -s 4294967000 www/huge && cat www/large >>www/huge");
    gyre_stream *client = dial(&served.address);
    say(client, "GET /huge HTTP/1.1\r\nHost: a\r\n\r\n");
    reply answer = hear_head(client);
    SAME(header_of(&answer, "Content-Length"), "4299967000");
    expect_pattern_from(client, LARGE_BYTES, 0);
    OK(gyre_stream_abort(client));
    close_stream(client);
    SHELL("curl -fsS -C 4294967000 $URL/huge | cmp - www/large");
}
