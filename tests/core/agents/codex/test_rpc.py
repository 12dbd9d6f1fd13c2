import asyncio
import gc
import warnings

from aiohttp import web

from core.agents.codex.rpc import RpcConnection


async def test_closing_leaves_no_connection_for_the_garbage_collector_to_complain_of(tmp_path):
    async def hang_after_greeting(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"id": (await socket.receive_json())["id"], "result": {}})
        await asyncio.Event().wait()

    runner = web.ServerRunner(web.Server(hang_after_greeting), shutdown_timeout=0.01)
    await runner.setup()
    await web.UnixSite(runner, str(tmp_path / "s")).start()
    gc.collect()
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        connection = await RpcConnection.open(tmp_path / "s", None)
        await connection.close()
        del connection
        gc.collect()
    await runner.cleanup()
    assert [str(it.message) for it in complaints] == []
