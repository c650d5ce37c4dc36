/* Writing a connection's frames. Small ones are gathered, so that a small response takes one write. */
#include "http/h2/connection.h"

/* Writes what has been gathered, and then `rest`. */
static int write_with(gyre__h2_batch *self, gyre__span rest)
{
    struct iovec pieces[] = {{self->bytes, self->size}, {(char *)rest.data, rest.size}};
    self->size = 0;
    return gyre_writev(self->stream, pieces, GYRE__COUNT(pieces), NULL, NULL, NULL);
}

static inline int gather(gyre__h2_batch *self, const void *data, size_t size)
{
    if (size > sizeof self->bytes - self->size)
        return write_with(self, (gyre__span){data, size});
    memcpy(self->bytes + self->size, data, size);
    self->size += size;
    return 0;
}

static int write_gathered(gyre__h2_batch *self)
{
    return self->size > 0 ? write_with(self, (gyre__span){0}) : 0;
}

/* The literals lengthen the frame's payload. */
static int write_frame(void *arg, const uint8_t *frame, size_t size)
{
    gyre__h2_batch *self = arg;
    gyre__span literals = self->literals;
    if (literals.size == 0)
        return gather(self, frame, size);
    self->literals.size = 0;
    size_t payload_bytes = size - GYRE__H2_FRAME_HEAD_BYTES + literals.size;
    uint8_t length[] = {(uint8_t)(payload_bytes >> 16), (uint8_t)(payload_bytes >> 8), (uint8_t)payload_bytes};
    return gather(self, length, sizeof length)
               ?: gather(self, frame + sizeof length, size - sizeof length)
                  ?: gather(self, literals.data, literals.size);
}

static void on_borrowed_written(void *arg, const gyre_result *result)
{
    gyre__h2_request *request = arg;
    /* A failure that reaches a write's callback is not reported to the connection's read. */
    if (result->status < 0)
        gyre__h2_fail(request->connection, result->status);
    request->callbacks--;
    gyre__h2_wake(request);
}

static int write_borrowed(gyre__h2_batch *self, gyre__h2_request *request, gyre__span data)
{
    int status =
        write_gathered(self) ?: gyre_write(self->stream, data.data, data.size, NULL, on_borrowed_written, request);
    request->callbacks += status == 0;
    return status;
}

/* Bytes on the connection cannot be taken back, so a write that can be cancelled is copied. */
static int write_payload(gyre__h2_batch *self, gyre__h2_request *request, size_t size)
{
    int status = 0;
    while (size > 0 && status == 0) {
        for (; request->piece.size == 0; request->next_pieces++)
            request->piece = (gyre__span){request->next_pieces->iov_base, request->next_pieces->iov_len};
        gyre__span data = {request->piece.data, gyre__min(request->piece.size, size)};
        bool borrows = request->output_is_lent && data.size > GYRE__H2_SMALL_BODY_BYTES;
        status = borrows ? write_borrowed(self, request, data) : write_with(self, data);
        request->piece = (gyre__span){data.data + data.size, request->piece.size - data.size};
        size -= data.size;
    }
    return status;
}

int gyre__h2_write_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head, size_t size,
                        nghttp2_data_source *source, void *connection)
{
    (void)session, (void)frame;
    gyre__h2_batch *self = ((gyre__h2_connection *)connection)->batch;
    gyre__h2_request *request = source->ptr;
    if (gather(self, head, GYRE__H2_FRAME_HEAD_BYTES) < 0 || write_payload(self, request, size) < 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    request->connection->has_sent_data = true;
    request->sent_bytes += size;
    request->output_bytes -= size;
    if (request->output_bytes == 0 && request->offered_bytes > 0)
        gyre__h2_answer_send(request, 0);
    return gyre__h2_is_full(self->stream) ? NGHTTP2_ERR_PAUSE : 0;
}

int gyre__h2_send_frames(gyre__h2_connection *connection)
{
    gyre__h2_batch self;
    self.stream = connection->stream;
    self.literals.size = self.size = 0;
    connection->batch = &self;
    int status = gyre__h2_send_through(connection->session, self.stream, write_frame, &self);
    connection->batch = NULL;
    return status < 0 ? status : write_gathered(&self) ?: status;
}
