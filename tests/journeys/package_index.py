"""A package server on loopback, with one tiny package for pip and one for npm."""

import contextlib
import io
import json
import tarfile
import zipfile

from aiohttp import web
from aiohttp.test_utils import RawTestServer

WHEEL = "tiny-1.0-py3-none-any.whl"


def _wheel():
    files = {
        "tiny.py": "print('tiny for Python')",
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def _tarball():
    files = {
        "package.json": json.dumps({"name": "tiny", "version": "1.0.0"}),
        "index.js": "console.log('tiny for Node')",
    }
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


class PackageIndex:
    """It also serves as a proxy, since it answers whichever host a request names."""

    def __init__(self, host):
        self.host, self.url, self.requests = host, None, []

    @classmethod
    @contextlib.asynccontextmanager
    async def serving(cls, host):
        index = cls(host)
        async with RawTestServer(index._answer, host=host) as server:
            index.url = f"http://{host}:{server.port}"
            yield index

    async def _answer(self, request):
        self.requests.append(request)
        match request.path.strip("/").split("/"):
            case ["simple", "tiny"]:
                return web.Response(text=f'<a href="/{WHEEL}">{WHEEL}</a>', content_type="text/html")
            case [name] if name == WHEEL:
                return web.Response(body=_wheel(), headers={"Cache-Control": "max-age=3600"})
            case ["tiny"]:
                release = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"{self.url}/tiny.tgz"}}
                return web.json_response({"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}})
            case ["tiny.tgz"]:
                return web.Response(body=_tarball())
        return web.Response(text=f"{self.host} answers for {request.host}\n")
