#!/bin/sh
# Node's http client as a contestant. It works for a second first, to compile its code.
exec taskset -c "$SERVER_CPU" node -e "
const http = require('http');
const body = require('fs').readFileSync('site/0.bin');
const options = {host: '127.0.0.1', port: $BACKEND_PORT, path: '/0.bin', agent: new http.Agent({keepAlive: true})};

const get = () => new Promise(done => http.get(options, reply => {
    const chunks = [];
    reply.on('data', chunk => chunks.push(chunk)).on('end', () => {
        if (reply.statusCode === 200 && Buffer.concat(chunks).equals(body))
            return done();
        console.error('wrong reply');
        process.exit(1);
    });
}));

async function runSlice(ms) {
    const cpu = process.cpuUsage(), began = performance.now(), times = [];
    await Promise.all(Array.from({length: $COUNT}, async () => {
        for (let asked = began; asked < began + ms; asked = performance.now()) {
            await get();
            times.push(performance.now() - asked);
        }
    }));
    const wall = performance.now() - began, used = process.cpuUsage(cpu);
    const p99 = times.sort((a, b) => a - b)[Math.ceil(times.length * 0.99) - 1];
    return [times.length, wall * 1e6, (used.user + used.system) * 1e3, p99 * 1e6].join(' ');
}

runSlice(1000).then(async () => {
    console.log('ready');
    for await (const line of require('readline').createInterface({input: process.stdin}))
        console.log(await runSlice(Number(line)));
});"
