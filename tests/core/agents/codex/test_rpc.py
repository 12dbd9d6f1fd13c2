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


async def test_a_call_that_codex_drops_for_a_new_login_is_made_again(tmp_path):
    dropped = {"error": {"message": "failed to load configuration: application network permission was revoked"}}
    replies = [{"result": {}}, dropped, {"result": "started"}]

    async def answer(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for frame in socket:
            if "id" in (message := frame.json()):
                await socket.send_json({"id": message["id"], **replies.pop(0)})
        return socket

    await (runner := web.ServerRunner(web.Server(answer), shutdown_timeout=0.01)).setup()
    await web.UnixSite(runner, str(tmp_path / "s")).start()
    connection = await RpcConnection.open(tmp_path / "s", None)
    assert await connection.call("turn/start") == "started"
    await connection.close()
    await runner.cleanup()
