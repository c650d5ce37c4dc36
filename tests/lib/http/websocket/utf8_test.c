/* The check of UTF-8, against one that decodes each character and shares no code with it. */
#include "http/websocket/utf8.h"
#include "peer.h"

PEER_SUITE(utf8);

/* An unfinished character is valid if any code point that it could become is. */
static ssize_t decode(const uint8_t *text, size_t size)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    for (size_t at = 0, length = 0; at < size; at += length ?: 1) {
        length = __builtin_clz(~((uint32_t)text[at] << 24));
        if (length == 1 || length > 4)
            return -1;
        uint32_t low = text[at] & 0x7f >> length, high = low;
        for (size_t i = at + 1; i < at + length; i++) {
            if (i < size && text[i] >> 6 != 2)
                return -1;
            low = low << 6 | (i < size ? text[i] & 0x3f : 0);
            high = high << 6 | (i < size ? text[i] & 0x3f : 0x3f);
        }
        if (high < least[length] || low > 0x10ffff || (low >= 0xd800 && high <= 0xdfff))
            return -1;
        if (at + length > size)
            return (ssize_t)at;
    }
    return (ssize_t)size;
}

static void expect_agreement(const uint8_t *text, size_t size)
{
    ssize_t expected = decode(text, size);
    if (gyre__utf8_scan((const char *)text, size) != expected)
        IS(gyre__utf8_scan((const char *)text, size), expected);
}

Test(utf8, every_sequence_of_up_to_three_bytes_is_judged_rightly)
{
    for (size_t size = 0; size <= 3; size++)
        for (uint32_t i = 0; i < 1U << 8 * size; i++)
            expect_agreement((uint8_t[]){(uint8_t)i, (uint8_t)(i >> 8), (uint8_t)(i >> 16)}, size);
}

Test(utf8, longer_text_is_judged_rightly_wherever_it_is_cut_or_damaged)
{
    static const char *const pieces[] = {"a", "sixteen of ASCII", "я", "\u0800", "中", "\ud7ff", "😀", "\U0010ffff"};
    uint64_t seed = 1;
    for (int i = 0; i < 200000; i++) {
        char text[128], *end = text;
        size_t size = 1 + random_below(&seed, 100);
        while (end < text + size)
            end = stpcpy(end, pieces[random_below(&seed, sizeof pieces / sizeof *pieces)]);
        if (i % 2)
            text[random_below(&seed, size)] = (char)random_below(&seed, 256);
        expect_agreement((uint8_t *)text, size);
    }
}

Test(utf8, a_run_of_ascii_cannot_stand_inside_a_character)
{
    connect_server_pair();
    SEND(TEXT, "яяяяяяя.\xd1"
               "sixteen of ASCII\x8f");
    expect_failure(-EILSEQ, 1007);
}
