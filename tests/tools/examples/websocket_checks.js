// websocket_checks.js URL: talks to the example websocket with Node's ws.
const assert = require('assert');
const {randomBytes} = require('crypto');
const {once} = require('events');
const WebSocket = require('ws');

async function open(path, options) {
    const socket = new WebSocket(process.argv[2] + path, options);
    await once(socket, 'open');
    return socket;
}

async function expectBack(socket, data) {
    socket.send(data);
    assert.deepStrictEqual(await once(socket, 'message'), [Buffer.from(data), typeof data !== 'string']);
}

async function main() {
    for (const path of ['/echo', '/room']) {
        for (const perMessageDeflate of [false, true]) {
            const socket = await open(path, {perMessageDeflate});
            for (const data of ['', 'κόσμε', 'text '.repeat(100000), randomBytes(70000)])
                await expectBack(socket, data);
            socket.send('frag', {fin: false});
            socket.ping('between');
            assert.strictEqual(String(await once(socket, 'pong')), 'between');
            socket.send('ment');
            assert.strictEqual(String((await once(socket, 'message'))[0]), 'fragment');
            socket.close(4000);
            assert.strictEqual((await once(socket, 'close'))[0], 4000);
        }
    }
    await assert.rejects(open('/room', {origin: 'https://other.example'}), /403/);
}

process.exitCode = 1;
main().then(() => process.exitCode = 0);
