"""Gives a program a loopback address in place of each provider's, and relays its calls."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib import request as urllib
from urllib.parse import urlsplit

from pytest_agentgate.common.http import OPENAI_URL, proxy_for
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.secrets import protect_named
from pytest_agentgate.observe.exchange import Exchange
from pytest_agentgate.observe.loopback import RequestHandler, serving
from pytest_agentgate.observe.protocols import may_be_model_call, model_request
from pytest_agentgate.observe.watch import Watch


class _Provider(NamedTuple):
    # The variables from which its SDKs take their base URL.
    variables: tuple[str, ...]
    default: str | None = None
    keys: tuple[str, ...] = ()


_PROVIDERS = (
    _Provider(("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI_URL, ("OPENAI_API_KEY",)),
    _Provider(("AZURE_OPENAI_ENDPOINT",)),
    _Provider(("ANTHROPIC_BASE_URL",), "https://api.anthropic.com", ("ANTHROPIC_API_KEY",)),
    _Provider(
        ("GOOGLE_GEMINI_BASE_URL",),
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
)
_BEDROCK = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
# They describe one connection, or a body that the relay may change.
_NOT_RELAYED = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
    *("host", "content-length", "accept-encoding", "proxy-authorization", "date", "server"),
}
_SECONDS_OF_SILENCE = 3600
# The trial and the real base URL behind each address that is in use.
_routes: dict[str, tuple[Watch, str]] = {}


@contextmanager
def relayed(watch: Watch, environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """The variables that send a program's model calls through `watch`."""
    variables, tokens = {}, []
    for variable, base_url in _base_urls(environment):
        tokens.append(token := secrets.token_hex(12))
        _routes[token] = watch, base_url.rstrip("/")
        variables[variable] = f"http://127.0.0.1:{serving(_Relay).server_port}/{token}"
    if variables:
        direct = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
        direct = direct if direct == "*" else f"{direct},127.0.0.1".lstrip(",")
        variables |= {"NO_PROXY": direct, "no_proxy": direct}
    try:
        yield variables
    finally:
        for token in tokens:
            del _routes[token]


def _base_urls(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for provider in _PROVIDERS:
        given = [(name, environment[name]) for name in provider.variables if environment.get(name)]
        yield from (pair for pair in given if urlsplit(pair[1]).scheme in ("http", "https"))
        # With no key in sight, the program may load a key and another provider's address from a
        # file. Our variable would win over that address, and send the key to the wrong host.
        if not given and provider.default and any(map(environment.get, provider.keys)):
            yield provider.variables[0], provider.default
    # AWS checks a signature that covers the address. A local gateway in front of it does not.
    if environment.get(_BEDROCK, "").startswith("http://"):
        yield _BEDROCK, environment[_BEDROCK]


class _Relay(RequestHandler):
    def do_POST(self) -> None:
        body = self.body()
        token, slash, rest = self.path.removeprefix("/").partition("/")
        if not (route := _routes.get(token)):
            self._fail(404, "the trial that this address belongs to has ended")
            return
        watch, url = route[0], f"{route[1]}{slash}{rest}"
        headers = {k: v for k, v in self.headers.items() if k.lower() not in _NOT_RELAYED}
        exchange = None
        if may_be_model_call(self.command, url) and (request := model_request(url, body)):
            protect_named(headers)
            exchange = watch.begin(request)
            if reply := exchange.given:
                self.respond(reply.status, reply.content_type, reply.body)
                return
            body = exchange.new_body or body
        try:
            self._relay(urllib.Request(url, body or None, headers, method=self.command), exchange)
        finally:
            if exchange:
                exchange.end()

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def _relay(self, request: urllib.Request, exchange: Exchange | None) -> None:
        try:
            response = _opener(proxy_for(request.full_url)).open(request, None, _SECONDS_OF_SILENCE)
        except (OSError, HTTPException, ValueError) as error:
            if exchange:
                exchange.end()
            self._fail(502, f"no answer from {request.host}: {getattr(error, 'reason', error)}")
            return
        with response:
            if exchange:
                exchange.receive_head(response.status, response.headers.get("Content-Type"))
            self.send_response(response.status)
            for name, value in response.headers.items():
                if name.lower() not in _NOT_RELAYED:
                    self.send_header(name, value)
            if response.status in (204, 304):
                self.end_headers()
                return
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self._pass_on(response, exchange)

    def _pass_on(self, response: Any, exchange: Exchange | None) -> None:
        try:
            while chunk := response.read1(65536):
                if exchange:
                    exchange.receive(chunk)
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        except HTTPException:
            # The program must see that the reply broke off.
            self.close_connection = True
            return
        if exchange:
            exchange.end()
        self.wfile.write(b"0\r\n\r\n")

    def _fail(self, status: int, message: str) -> None:
        error = {"error": {"message": f"pytest-agentgate: {message}"}}
        self.respond(status, "application/json", dumps(error).encode())


@cache
def _opener(proxy: str | None) -> urllib.OpenerDirector:
    """It follows no redirect, and takes no status for an error."""
    import ssl

    opener = urllib.OpenerDirector()
    opener.addheaders = []
    opener.add_handler(urllib.ProxyHandler({"http": proxy, "https": proxy} if proxy else {}))
    opener.add_handler(urllib.HTTPHandler())
    opener.add_handler(urllib.HTTPSHandler(context=ssl.create_default_context()))
    return opener
