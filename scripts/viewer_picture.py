"""Print docs/viewer.svg, the picture of the viewer in the README. Run it from the repository's root."""

import asyncio
import re
import time

from tokcheck.cli.shared import KNOWN
from tokcheck.commands.view.session import viewing
from tokcheck.core.settings.config import Configuration
from tokcheck.engine.observer import SilentObserver
from tokcheck.viewer.app import Viewer
from tokcheck.viewer.summary import summarize

DATA = "examples/support.jsonl"


async def picture() -> str:
    with viewing([DATA], Configuration({}, KNOWN), SilentObserver(), summarize) as session:
        while session.is_checking:
            time.sleep(0.05)
            session.poll()
        viewer = Viewer(session)
        async with viewer.run_test(size=(124, 18)) as pilot:
            await pilot.press("n")
            await pilot.pause(0.3)
            drawing = viewer.export_screenshot(title=f"tokcheck view {DATA}")
    # The picture must not ask another host for its font.
    drawing = re.sub(r"(?s)\s*@font-face \{.*?\}", "", drawing)
    return drawing.replace("Fira Code", "Menlo, Consolas, 'DejaVu Sans Mono'")


if __name__ == "__main__":
    print(asyncio.run(picture()), end="")
