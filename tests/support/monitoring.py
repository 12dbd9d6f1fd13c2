"""Reading a service's metrics and its /readyz."""

import json

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.waiting import until


async def get(url):
    async with aiohttp.ClientSession() as http, http.get(url) as response:
        return response.status, await response.text()


def public(world, path):
    return world.lark.webhook.replace("/lark/events", path)


async def scrape(world):
    _, text = await get(world.log("metrics_listening")[0]["url"])
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(sample.name.removeprefix("carryon_"), *sample.labels.values()): sample.value for sample in samples}


async def becomes(world, code, **body):
    async def look():
        return await get(public(world, "/readyz")) == (code, json.dumps(body))

    await until(look)
