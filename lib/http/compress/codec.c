#include "http/compress/codec.h"

#include "config.h"

#include <errno.h>
#include <stdlib.h>

#ifdef HAVE_ZLIB
#define ZLIB_CONST
#include <zlib.h>

static void *create_gzip(void)
{
    z_stream *stream = calloc(1, sizeof *stream);
    if (stream && inflateInit2(stream, 16 + MAX_WBITS) == Z_OK)
        return stream;
    free(stream);
    return NULL;
}

static void destroy_gzip(void *state)
{
    inflateEnd(state);
    free(state);
}

static int decode_gzip_member(void *state, gyre__span *input, char *output, size_t *size)
{
    z_stream *stream = state;
    stream->next_in = (const Bytef *)input->data;
    stream->avail_in = (uInt)input->size;
    stream->next_out = (Bytef *)output;
    stream->avail_out = (uInt)*size;
    int code = inflate(stream, Z_NO_FLUSH);
    *input = (gyre__span){(const char *)stream->next_in, stream->avail_in};
    *size -= stream->avail_out;
    if (code == Z_OK || code == Z_BUF_ERROR || code == Z_STREAM_END)
        return code == Z_STREAM_END;
    return code == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
}

/* A gzip file may be several members, one after another. */
static int decode_gzip(void *state, gyre__span *input, char *output, size_t *size)
{
    size_t capacity = *size;
    int status = decode_gzip_member(state, input, output, size);
    while (status == 1 && input->size > 0) {
        size_t more_bytes = capacity - *size;
        inflateReset(state);
        status = decode_gzip_member(state, input, output + *size, &more_bytes);
        *size += more_bytes;
    }
    return status;
}

static const gyre__codec gzip = {create_gzip, destroy_gzip, decode_gzip, decode_gzip_member};
#endif

#ifdef HAVE_LIBBROTLIDEC
#include <brotli/decode.h>

static void *create_brotli(void)
{
    return BrotliDecoderCreateInstance(NULL, NULL, NULL);
}

static void destroy_brotli(void *state)
{
    BrotliDecoderDestroyInstance(state);
}

static int decode_brotli(void *state, gyre__span *input, char *output, size_t *size)
{
    const uint8_t *next_in = (const uint8_t *)input->data;
    uint8_t *next_out = (uint8_t *)output;
    size_t free_bytes = *size;
    BrotliDecoderResult code =
        BrotliDecoderDecompressStream(state, &input->size, &next_in, &free_bytes, &next_out, NULL);
    input->data = (const char *)next_in;
    *size -= free_bytes;
    if (code == BROTLI_DECODER_RESULT_SUCCESS)
        return input->size == 0 ? 1 : -EBADMSG;
    if (code != BROTLI_DECODER_RESULT_ERROR)
        return 0;
    BrotliDecoderErrorCode error = BrotliDecoderGetErrorCode(state);
    bool lacks_memory =
        error <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES && error >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES;
    return lacks_memory ? -ENOMEM : -EBADMSG;
}

static const gyre__codec brotli = {create_brotli, destroy_brotli, decode_brotli, decode_brotli};
#endif

#if defined(HAVE_ZLIB) && defined(HAVE_LIBBROTLIDEC)
const char gyre__codec_names[] = "gzip, br";
#elif defined(HAVE_ZLIB)
const char gyre__codec_names[] = "gzip";
#elif defined(HAVE_LIBBROTLIDEC)
const char gyre__codec_names[] = "br";
#else
const char gyre__codec_names[] = "identity";
#endif

const gyre__codec *gyre__codec_find(gyre__span coding)
{
#ifdef HAVE_ZLIB
    if (gyre__span_is(coding, "gzip") || gyre__span_is(coding, "x-gzip"))
        return &gzip;
#endif
#ifdef HAVE_LIBBROTLIDEC
    if (gyre__span_is(coding, "br"))
        return &brotli;
#endif
    (void)coding;
    return NULL;
}
