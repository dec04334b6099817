"""Every name of pytest and xdist that this plugin uses and their docs do not promise.

If a new release of either breaks the plugin, look here first. Every pytest run loads this module,
so it imports nothing else until it is needed.
"""

import copy
import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import pytest


def skip_assert_rewriting(config: pytest.Config, package: str) -> None:
    """pytest rewrites the asserts in every module of a plugin. Ours need none of that, and where
    the result cannot be cached, as in many containers, it would cost each run over a second.
    """
    hook: Any = config.pluginmanager.rewrite_hook
    getattr(hook, "_must_rewrite", set()).discard(package)


def keep_function_arguments(config: pytest.Config, marker_names: Iterable[str]) -> None:
    """For this run, let these markers take a function as their only argument.

    pytest takes such an argument for the test that is being decorated, and the real test
    vanishes. Here a function stays an argument unless it is named like a test.
    """
    test_patterns = [f"{prefix}*" for prefix in config.getini("python_functions")]

    class KeepsFunctions(pytest.MarkDecorator):
        def __init__(self, mark: pytest.Mark) -> None:
            self.mark = mark

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            is_function = len(args) == 1 and inspect.isroutine(args[0])
            if is_function and not any(fnmatch(args[0].__name__, p) for p in test_patterns):
                return self.with_args(*args, **kwargs)
            return super().__call__(*args, **kwargs)

    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for name in marker_names:
        # `pytest.mark` makes up any attribute, so `patch.setattr` would leave one behind.
        patch.setitem(vars(pytest.mark), name, KeepsFunctions(getattr(pytest.mark, name).mark))


class LiveFixture(NamedTuple):
    value: Any
    # The parameter that it was set up with.
    parameter: object


def fixtures_key(item: pytest.Function) -> int:
    """The same for all the items of one test function."""
    return id(item._fixtureinfo)


def fixtures_asked_for(item: pytest.Function) -> set[str]:
    """Those that the test names itself, as arguments or with `usefixtures`."""
    used = (name for mark in item.iter_markers("usefixtures") for name in mark.args)
    return {*item._fixtureinfo.argnames, *used}


def fixtures_of(item: pytest.Function) -> Iterator[tuple[str, pytest.FixtureDef[Any] | None]]:
    """All that it uses, less plain parameters. One that is not defined comes as None."""
    info = item._fixtureinfo
    for name in info.names_closure:
        definitions = info.name2fixturedefs.get(name)
        if not definitions:
            yield name, None
        elif definitions[-1].func.__name__ != "get_direct_param_fixture_func":
            yield name, definitions[-1]


def live_fixture(fixture: pytest.FixtureDef[Any]) -> LiveFixture | None:
    """None unless it is set up now, without an error."""
    cached = fixture.cached_result
    return LiveFixture(cached[0], cached[1]) if cached and cached[2] is None else None


def fixtures_named(collector: pytest.Collector, name: str) -> list[pytest.FixtureDef[Any]]:
    """The fixtures of this name that the collector's tests can see."""
    return list(collector.session._fixturemanager.getfixturedefs(name, collector) or ())


def run_unreported(item: pytest.Item, keep: pytest.Item | pytest.Collector | None) -> None:
    """Set up, call and tear down `item` with no report. Fixtures that `keep` can see stay."""
    from _pytest.runner import runtestprotocol

    runtestprotocol(item, log=False, nextitem=keep)  # type: ignore[arg-type]
    item._initrequest()  # type: ignore[attr-defined]


@contextmanager
def session_fixtures_kept(session: pytest.Session) -> Iterator[None]:
    """Tear the session's fixtures down when this ends, and not after the last item."""
    state: Any = session._setupstate
    tear_down = state.teardown_exact
    state.teardown_exact = lambda nextitem: tear_down(nextitem or session)
    try:
        yield
    finally:
        del state.teardown_exact
    tear_down(None)


def remember_as_failed(config: pytest.Config, nodeids: Iterable[str]) -> None:
    """Have `--last-failed` run these items."""
    if plugin := config.pluginmanager.get_plugin("lfplugin"):
        plugin.lastfailed.update(dict.fromkeys(nodeids, True))


def supply_arguments(item: pytest.Function, **values: Any) -> None:
    """pytest sets up no fixture for an argument that has a value already."""
    item.funcargs.update(values)


def argument(item: pytest.Function, name: str) -> Any:
    return item.funcargs[name]


def replace_runtest(item: pytest.Function, runtest: Callable[[], None] | None) -> None:
    """None puts the item's own back."""
    if runtest is None:
        del item.runtest
    else:
        item.runtest = runtest  # type: ignore[method-assign]


def report_at(item: pytest.Item, path: Path) -> None:
    """Make the item's reports point at `path`, and not at its function."""
    _report_as(item, (path, 0, item.name))


def share_place(items: Sequence[pytest.Item]) -> None:
    """pytest would look up their one function's file on disk again for each of its items."""
    path, line, name = items[0].reportinfo()
    if name.endswith(items[0].name):
        owner = name.removesuffix(items[0].name)
        for item in items:
            _report_as(item, (path, line, owner + item.name))


def _report_as(item: pytest.Item, info: tuple[Any, int | None, str]) -> None:
    item.reportinfo = lambda: info  # type: ignore[method-assign]


def report_without_item(
    session: pytest.Session, nodeid: str, failure: str | None, properties: Iterable[Any]
) -> None:
    """Report a test that was never collected, so that no filter could deselect it."""
    hook = session.config.hook
    session.testscollected += 1
    file, _, name = nodeid.partition("::")
    location = (file, None, name)
    # The terminal would start a line for its file, which only a failure is worth.
    if failure or session.config.get_verbosity() > 0:
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for when in ("setup", "call", "teardown"):
        failed = when == "call" and failure is not None
        report = pytest.TestReport(
            nodeid,
            location,
            keywords={name.rpartition("::")[2]: 1},
            outcome="failed" if failed else "passed",
            longrepr=failure if failed else None,
            when=when,
            user_properties=properties,
        )
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)


def junit_entry(config: pytest.Config, report: pytest.TestReport) -> Any:
    """What JUnit keeps of the test that is being reported; None without `--junitxml`."""
    from _pytest.junitxml import xml_key

    junit = config.stash.get(xml_key, None)
    return junit.node_reporter(report) if junit else None


def fail_junit_entry(config: pytest.Config, entry: Any, text: str) -> None:
    """Make a failure of a test that was written down as skipped."""
    from _pytest.junitxml import bin_xml_escape, xml_key

    counts = config.stash[xml_key].stats
    for element in entry.to_xml().findall("skipped"):
        element.tag, element.text = "failure", bin_xml_escape(text)
        element.attrib = {"message": element.text.partition("\n")[0]}
        counts["skipped"] -= 1
        counts["failure"] += 1


def failure_text(report: pytest.TestReport) -> str:
    """Without the line about the xdist worker, which pytest adds each time that it is shown."""
    alone = copy.copy(report)
    vars(alone).pop("node", None)
    return alone.longreprtext


def setup_without_misread_values(config: pytest.Config) -> tuple[Path, bool]:
    """The rootdir that pytest would have chosen had it known all options, and if it has settings.

    pytest chooses before it loads plugins, so it takes the value in `--option PATH` for a test.
    """
    from _pytest.config.findpaths import determine_setup

    known: dict[str, Any] = {
        "inifile": config.getoption("inifilename"),
        "args": config.getoption("file_or_dir"),
        "rootdir_cmd_arg": config.getoption("rootdir") or None,
        "invocation_dir": config.invocation_params.dir,
    }
    # pytest 9 added this one.
    if "override_ini" in inspect.signature(determine_setup).parameters:
        known["override_ini"] = None
    root, _, settings, *_ = determine_setup(**known)
    return root, bool(settings) or (root / "pyproject.toml").is_file()


def summarise_by_first_line(report: pytest.TestReport) -> None:
    """Under CI or -vv, pytest's short summary would repeat the whole of a failure given as text."""
    text = failure_text(report)

    class Failure:
        reprcrash = SimpleNamespace(message=text.partition("\n")[0])

        def toterminal(self, writer: Any) -> None:
            writer.line(text)

    report.longrepr = Failure()  # type: ignore[assignment]


def log_captures(config: pytest.Config) -> list[logging.Handler]:
    """The handlers behind a report's captured log and `caplog`."""
    plugin = config.pluginmanager.get_plugin("logging-plugin")
    return [plugin.report_handler, plugin.caplog_handler] if plugin else []


def log_outputs(config: pytest.Config) -> list[logging.Handler]:
    """The handlers behind live logs and `--log-file`."""
    plugin = config.pluginmanager.get_plugin("logging-plugin")
    return [plugin.log_cli_handler, plugin.log_file_handler] if plugin else []


def stop_session(session: pytest.Session, reason: str) -> None:
    """Run no further item, in this process or in any of xdist's workers."""
    if distributor := session.config.pluginmanager.get_plugin("dsession"):
        distributor.shouldstop = reason
    else:
        session.shouldfail = reason


def is_requested_stop(session: pytest.Session, error: BaseException) -> bool:
    """Whether `error` is how pytest or xdist ends its loop when asked to, and not Ctrl-C."""
    if session.config.pluginmanager.has_plugin("dsession"):
        from xdist.dsession import Interrupted

        return isinstance(error, Interrupted | session.Failed)
    return isinstance(error, session.Failed)


def worker_input(config_or_node: Any) -> dict[str, Any]:
    """What xdist's controller gives a worker; empty in a process that is none."""
    return getattr(config_or_node, "workerinput", {})


def open_channel(node: Any, receive: Callable[[Any], None]) -> Any:
    """A line to an xdist worker, to be put in its input. `receive` runs on another thread."""
    channel = node.gateway.newchannel()
    channel.setcallback(receive)
    return channel


def call_from_xdists_loop(
    config: pytest.Config, function: Callable[[], None]
) -> Callable[[], None]:
    """Returns a function, for any thread, that has the controller's thread call `function`."""
    distributor: Any = config.pluginmanager.get_plugin("dsession")
    distributor.worker_agentgate = function
    return lambda: distributor.queue.put(("agentgate", {}))


def is_stopping(session: pytest.Session) -> bool:
    distributor = session.config.pluginmanager.get_plugin("dsession")
    return bool(
        session.shouldfail or session.shouldstop or (distributor and distributor.shouldstop)
    )


def lane_scheduler(config: pytest.Config, log: Any, lanes: dict[Any, int], batch: int) -> Any:
    """An xdist scheduler under which each worker knows its next items, and can start them early.

    A worker holds up to `batch` items, all of which it runs even once told to stop.
    """
    from xdist.scheduler import LoadScheduling

    class LaneScheduling(LoadScheduling):  # type: ignore[misc]
        """Lane k of n holds every n-th item from the k-th. A new worker takes over a lane."""

        def __init__(self) -> None:
            super().__init__(config, log)
            self._queues: list[deque[int]] = []

        @property
        def tests_finished(self) -> bool:
            return not any(self._queues) and bool(super().tests_finished)

        @property
        def has_pending(self) -> bool:
            return any(self._queues) or bool(super().has_pending)

        def schedule(self) -> None:
            if not self._queues:
                if not self._check_nodes_have_same_collection():
                    return
                self.collection = next(iter(self.node2collection.values()))
                count = len(self.collection)
                self._queues = [deque(range(k, count, self.numnodes)) for k in range(self.numnodes)]
            for node in self.nodes:
                self.check_schedule(node)

        def check_schedule(self, node: Any, duration: float = 0) -> None:
            if node.shutting_down or node not in self.node2collection:
                return
            queue, held = self._queues[lanes[node]], self.node2pending[node]
            if queue and len(held) <= max(2, batch // 2):
                sent = [queue.popleft() for _ in range(min(len(queue), batch - len(held)))]
                held += sent
                node.send_runtest_some(sent)
            if not queue:
                node.shutdown()

        def mark_test_pending(self, item: str) -> None:
            index = self.collection.index(item)
            self._queues[index % self.numnodes].appendleft(index)
            for node in self.nodes:
                self.check_schedule(node)

        def remove_node(self, node: Any) -> str | None:
            held = self.node2pending.pop(node)
            if not held:
                return None
            self._queues[lanes[node]].extendleft(reversed(held[1:]))
            return str(self.collection[held[0]])

    return LaneScheduling()
