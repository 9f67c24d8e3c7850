import asyncio
import time
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
from rich.cells import cell_len

from tokcheck.cli.inspecting import view as command
from tokcheck.cli.shared import with_job
from tokcheck.commands.view.session import viewing
from tokcheck.engine.observer import SilentObserver
from tokcheck.viewer.app import Viewer
from tokcheck.viewer.summary import summarize


@pytest.fixture
def session(tokcheck):
    """Open data with the arguments of `tokcheck view`, and wait until all of it is checked."""
    with ExitStack() as stack:

        def opened(*arguments):
            flags = command.make_context("view", list(map(str, arguments))).params
            paths, configuration, inputs = with_job(flags, flags.pop("from_config"))
            own = stack.enter_context(viewing(paths, configuration, SilentObserver(), summarize, inputs))
            while own.is_checking:
                time.sleep(0.01)
                own.poll()
            return own

        yield opened


@pytest.fixture
def screens():
    """Press each group of keys with Textual's pilot, and give the text of the screen after each."""

    async def drive(session, groups, size):
        viewer, seen = Viewer(session), []
        async with viewer.run_test(size=size) as pilot:
            for keys in groups:
                await pilot.press(*keys.split())
                await pilot.pause()
                await pilot.pause()
                drawn = ElementTree.fromstring(viewer.export_screenshot())
                seen.append(_text_of(drawn))
        assert viewer.return_value is None
        return seen

    return lambda session, *groups, size=(80, 30): asyncio.run(drive(session, groups, size))


def _text_of(drawing):
    """Put the texts of a screenshot back into lines."""
    lines = {}
    for each in drawing.iter("{http://www.w3.org/2000/svg}text"):
        if "clip-path" in each.attrib:
            line = lines.get(each.get("y"), "")
            gap = round(float(each.get("x")) / 12.2) - cell_len(line)
            lines[each.get("y")] = line + " " * gap + (each.text or "").replace("\xa0", " ").strip("\n")
    return "\n".join(line.rstrip() for line in lines.values())
