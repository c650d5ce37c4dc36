// An echo server on Node's ws. It first says what it saw of the handshake, and answers in two fragments around a ping.
// With an argument, which names a PEM file, it speaks TLS.
const {readFileSync} = require('fs');
const {WebSocketServer} = require('ws');

const pem = process.argv[2] && readFileSync(process.argv[2]);
const web = pem ? require('https').createServer({cert: pem, key: pem}) : require('http').createServer();
const server = new WebSocketServer({
    server: web,
    perMessageDeflate: true,
    handleProtocols: offered => offered.has('chat') && 'chat',
});
web.listen(0, '127.0.0.1', () => console.log(`listening on 127.0.0.1:${web.address().port}`));
server.on('connection', (socket, request) => {
    socket.send(`${request.url} ${request.headers.authorization} ${socket.extensions}`);
    socket.on('message', (data, binary) => {
        const half = data.length >> 1;
        socket.send(data.subarray(0, half), {binary, fin: false});
        socket.ping('between');
        socket.send(data.subarray(half), {binary});
    });
});
