"""One wrapper for each library that agents send their calls through."""

from functools import partial

from pytest_agentgate.observe.libraries.on_aiohttp import wrap_aiohttp
from pytest_agentgate.observe.libraries.on_httpx import wrap_httpx
from pytest_agentgate.observe.libraries.on_urllib import wrap_urllib
from pytest_agentgate.observe.libraries.on_urllib3 import wrap_botocore, wrap_requests
from pytest_agentgate.observe.patching import Patches
from pytest_agentgate.observe.seam import Seam

_WRAPPERS = {
    "httpx": wrap_httpx,
    "httpx2": wrap_httpx,
    "requests.adapters": wrap_requests,
    "botocore.endpoint": wrap_botocore,
    "aiohttp.client": wrap_aiohttp,
    "urllib.request": wrap_urllib,
}


def wrap_http_libraries(patches: Patches, seam: Seam) -> None:
    for module, wrap in _WRAPPERS.items():
        patches.when_imported(module, partial(wrap, patches, seam))
