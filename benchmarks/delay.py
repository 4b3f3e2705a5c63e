"""A loopback TCP relay that adds latency: `python -m benchmarks.delay PORT TARGET_PORT ROUND_TRIP_SECONDS`."""

import asyncio
import contextlib
import sys


async def relay(reader, writer, seconds):
    loop = asyncio.get_running_loop()
    with contextlib.suppress(OSError):
        while data := await reader.read(65536):
            loop.call_later(seconds, writer.write, data)
    loop.call_later(seconds, writer.close)


async def serve(port, target, round_trip):
    async def connected(reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(
            relay(reader, upstream_writer, round_trip / 2), relay(upstream_reader, writer, round_trip / 2)
        )

    async with await asyncio.start_server(connected, "127.0.0.1", port) as server:
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
