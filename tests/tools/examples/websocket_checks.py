"""websocket_checks.py EXAMPLE CHECK [PEM]: starts the example websocket, and talks to it with Python's websockets.

With PEM, which holds a certificate for 127.0.0.1 and its key, the traffic goes over TLS.
"""

import asyncio
import contextlib
import os
import resource
import signal
import socket
import ssl
import subprocess
import sys

import websockets

HANDSHAKE = (
    b"GET /room HTTP/1.1\r\nHost: test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)

PEM = sys.argv[3] if len(sys.argv) > 3 else None

children = []


async def start(*command):
    child = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    children.append(child)
    return child


async def start_server(*flags):
    server = await start(sys.argv[1], "--port", "0", "--threads", "3", *flags, *(["--tls-cert", PEM] if PEM else []))
    server.address = (await server.stdout.readline()).decode().split("//")[1].strip().rstrip("/")
    return server


async def stop_server(server):
    server.terminate()
    assert await server.wait() == 0, await server.stderr.read()


def connect(server, path, **options):
    if PEM:
        options["ssl"] = ssl.create_default_context(cafile=PEM)
    return websockets.connect(f"{'wss' if PEM else 'ws'}://{server.address}{path}", max_size=None, ping_interval=None, **options)


async def join(server, **options):
    """A member is known to have joined once the answer to its ping has come."""
    member = await connect(server, "/room", **options)
    await (await member.ping())
    return member


async def follow(server, *flags):
    target = ["--cacert", PEM, f"https://{server.address}/events"] if PEM else [f"http://{server.address}/events"]
    curl = await start("curl", "-sSN", "--noproxy", "*", *flags, *target)
    while not (await curl.stdout.readline()).startswith(b"id: "):
        pass
    await curl.stdout.readline()
    return curl


async def next_event(curl):
    lines = (await curl.stdout.readuntil(b"\n\n")).decode().split("\n")
    data = [line.removeprefix("data: ") for line in lines if line.startswith("data: ")]
    return "\n".join(data) if data else await next_event(curl)


async def take(member, count):
    return [await member.recv() for _ in range(count)]


async def echo():
    server = await start_server()
    for compression in (None, "deflate"):
        async with connect(server, "/echo", compression=compression) as client:
            for message in ("", "κόσμε", "text " * 200000, os.urandom(3000000), b"\0" * 65536):
                await client.send(message)
                assert await client.recv() == message
            await client.send(["in ", "three ", "fragments"])
            assert await client.recv() == "in three fragments"
        assert client.close_code == 1000
    await stop_server(server)


async def chatter(senders, members, count):
    """Each sender sends `count` messages. Returns what each member got."""
    taking = asyncio.gather(*(take(member, count * len(senders)) for member in members))
    for number in range(count):
        for index, sender in enumerate(senders):
            await sender.send(f"{index}\n{number}")
    seen = await taking
    for messages in seen:
        for index in range(len(senders)):
            assert [m for m in messages if m.startswith(f"{index}\n")] == [f"{index}\n{n}" for n in range(count)]
    return seen


async def room():
    server = await start_server()
    members = [await join(server) for _ in range(12)]
    streams = [await follow(server), await follow(server, "--http1.0")]
    seen = await chatter(members[:4], members, 50)
    assert all(messages == seen[0] for messages in seen)
    for stream in streams:
        assert [await next_event(stream) for _ in seen[0]] == seen[0]
    await members[0].send(b"x" * (2 << 20))
    await members[0].wait_closed()
    assert members[0].close_code == 1009
    await stop_server(server)


async def stalled():
    server = await start_server()
    sleeper, reader = await join(server, max_queue=1), await join(server)
    sleeper.transport.pause_reading()
    message = os.urandom(1 << 18)
    for _ in range(100):
        await reader.send(message)
        assert await reader.recv() == message
    sleeper.transport.resume_reading()
    with contextlib.suppress(websockets.ConnectionClosedError):
        await take(sleeper, 100)
    assert sleeper.close_code == 1006
    await stop_server(server)


async def crowd():
    """Plain sockets keep this quick. The first member never reads, and is still there when the server stops."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (12000, 12000))
    server = await start_server()
    host, port = server.address.split(":")
    members = []
    for _ in range(10001):
        member = socket.create_connection((host, int(port)))
        member.sendall(HANDSHAKE + b"\x89\x80mask")
        members.append(member)
    for member in members:
        answer = b""
        while not answer.endswith(b"\r\n\r\n\x8a\0"):
            answer += member.recv(1000) or sys.exit("a handshake failed")
    messages = [os.urandom(100) for _ in range(20)]
    members[1].sendall(b"".join(b"\x82\xe4\0\0\0\0" + message for message in messages))
    expected = b"".join(b"\x82\x64" + message for message in messages)
    for member in members[1:]:
        assert member.recv(len(expected), socket.MSG_WAITALL) == expected
        member.close()
    await stop_server(server)


async def stop():
    server = await start_server()
    members = [await join(server), await connect(server, "/echo")]
    streams = [await follow(server), await follow(server, "--http2-prior-knowledge")]
    await members[0].send("last\r\nwords")
    assert await members[0].recv() == "last\r\nwords"
    for stream in streams:
        assert await next_event(stream) == "last\nwords"
    await stop_server(server)
    for member in members:
        await member.wait_closed()
        assert member.close_code == 1001
    for stream in streams:
        assert await stream.wait() == 0, await stream.stderr.read()


async def redis():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])

    async def start_redis():
        database = await start("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--requirepass", "p@ss")
        while b"Ready to accept" not in (line := await database.stdout.readline()):
            assert line
        return database

    async def wait_for_links():
        """Each of the two servers has a connection for each core and one that subscribes."""
        while True:
            ask = await start("redis-cli", "-h", "127.0.0.1", "-p", port, "-a", "p@ss", "client", "list")
            clients = (await ask.communicate())[0]
            if clients.count(b" sub=1 ") == 2 and clients.count(b"\n") == 9:
                return
            await asyncio.sleep(0.05)

    database = await start_redis()
    servers = [await start_server("--redis", f"redis://:p%40ss@127.0.0.1:{port}/0") for _ in range(2)]
    members = [await join(server) for server in servers * 3]
    await wait_for_links()
    await chatter(members[:2], members, 100)
    await members[0].send(b"\0\xff")
    assert [await member.recv() for member in members] == [b"\0\xff"] * 6

    database.kill()
    await database.wait()
    assert b"not shared" in await servers[0].stderr.readline()
    await chatter(members[:1], members[::2], 1)
    await start_redis()
    await wait_for_links()
    await chatter(members[:2], members, 10)
    for server in servers:
        await stop_server(server)


async def burst():
    """A sender waits for a Redis that is behind, so that none of its messages is lost."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    database = await start("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    while b"Ready to accept" not in (line := await database.stdout.readline()):
        assert line

    async def wait_for_answer(words, *command):
        while words not in (await (await start("redis-cli", "-h", "127.0.0.1", "-p", port, *command)).communicate())[0]:
            await asyncio.sleep(0.05)

    async def send_all():
        for _ in range(60):
            await member.send(bytes(1_000_000))
            assert len(await member.recv()) == 1_000_000

    server = await start_server("--redis", f"redis://127.0.0.1:{port}")
    member = await join(server)
    await wait_for_answer(b" sub=1 ", "client", "list")
    database.send_signal(signal.SIGSTOP)
    sending = asyncio.create_task(send_all())
    await asyncio.wait([sending], timeout=1.5)
    database.send_signal(signal.SIGCONT)
    await sending
    await wait_for_answer(b"cmdstat_publish:calls=60,", "info", "commandstats")
    await stop_server(server)
    assert await server.stderr.read() == b""


async def main():
    checks = {check.__name__: check for check in (echo, room, stalled, crowd, stop, redis, burst)}
    try:
        await asyncio.wait_for(checks[sys.argv[2]](), 100)
    finally:
        for child in children:
            if child.returncode is None:
                child.kill()
                await child.wait()


asyncio.run(main())
