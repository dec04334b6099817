"""Gives a program a loopback address in place of each provider's, and relays its calls."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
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
from pytest_agentgate.observe.protocols import model_request
from pytest_agentgate.observe.seam import sending
from pytest_agentgate.observe.watch import Watch


class _Provider(NamedTuple):
    # The variables from which its SDKs take their base URL.
    variables: tuple[str, ...]
    # Where they go without one. It only names the requests of an offline run.
    default: str | None = None


class _Route(NamedTuple):
    watch: Watch
    base_url: str
    # Whether the user gave that address. Nothing is sent to any other.
    is_given: bool


_PROVIDERS = (
    _Provider(("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI_URL),
    _Provider(("AZURE_OPENAI_ENDPOINT",)),
    _Provider(("ANTHROPIC_BASE_URL",), "https://api.anthropic.com"),
    _Provider(("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com"),
)
_BEDROCK = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
# They describe one connection, or a body that the relay may change.
_NOT_RELAYED = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
    *("host", "content-length", "accept-encoding", "proxy-authorization", "date", "server"),
}
_SECONDS_OF_SILENCE = 3600
# What is behind each address that is in use.
_routes: dict[str, _Route] = {}


@contextmanager
def relayed(watch: Watch, environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """The variables that send a program's model calls through `watch`."""
    variables, tokens = {}, []
    for variable, base_url in _base_urls(environment, watch.is_offline):
        tokens.append(token := secrets.token_hex(12))
        _routes[token] = _Route(watch, base_url.rstrip("/"), bool(environment.get(variable)))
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


def _base_urls(environment: Mapping[str, str], is_offline: bool) -> Iterator[tuple[str, str]]:
    for provider in _PROVIDERS:
        given = [(name, environment[name]) for name in provider.variables if environment.get(name)]
        yield from (pair for pair in given if urlsplit(pair[1]).scheme in ("http", "https"))
        # A program may load another provider's address from a file, and our variable would win
        # over it. So a provider is assumed only offline, where no key or prompt is sent on.
        if not given and provider.default and is_offline:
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
        url = f"{route.base_url}{slash}{rest}"
        headers = {k: v for k, v in self.headers.items() if k.lower() not in _NOT_RELAYED}
        exchange = None
        if self.command == "POST" and (request := model_request(url, body)):
            protect_named(headers)
            exchange = route.watch.begin(request)
            if reply := exchange.given:
                self.respond(reply.status, reply.content_type, reply.body)
                return
            body = exchange.new_body or body
        try:
            if route.is_given:
                sent = urllib.Request(url, body or None, headers, method=self.command)
                self._relay(sent, exchange)
            else:
                self._fail(400, "only model calls are stored; set this service's base URL in `env`")
        finally:
            if exchange:
                exchange.end()

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def _relay(self, request: urllib.Request, exchange: Exchange | None) -> None:
        try:
            opener = _opener(proxy_for(request.full_url))
            with sending(exchange) if exchange else nullcontext():
                response = opener.open(request, None, _SECONDS_OF_SILENCE)
        except (OSError, HTTPException, ValueError) as error:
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
