#include "page.h"

#include <string.h>

static const char page[] =
    "<!doctype html><meta charset=utf-8><meta name=viewport content='width=device-width'><title>Room</title>\n"
    "<form><input aria-label=Message autofocus> <button>Send</button> <output>connecting</output></form>\n"
    "<ul style='white-space:pre-wrap'></ul>\n"
    "<script>\n"
    "const [form, input, state, list] = document.querySelectorAll('form, input, output, ul');\n"
    "let socket;\n"
    "function join() {\n"
    "    socket = new WebSocket(location.origin.replace('http', 'ws') + '/room');\n"
    "    socket.onopen = () => state.value = 'connected';\n"
    "    socket.onclose = () => { state.value = 'reconnecting'; setTimeout(join, 1000); };\n"
    "    socket.onmessage = ({data}) => list.appendChild(document.createElement('li')).textContent =\n"
    "        typeof data === 'string' ? data : `(${data.size} bytes)`;\n"
    "}\n"
    "form.onsubmit = event => {\n"
    "    event.preventDefault();\n"
    "    if (socket.readyState === WebSocket.OPEN) { socket.send(input.value); input.value = ''; }\n"
    "};\n"
    "join();\n"
    "</script>\n";

void show_page(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_http_add_header(request, "Content-Type", "text/html; charset=utf-8");
    gyre_http_respond(request, 200, page, strlen(page));
}
