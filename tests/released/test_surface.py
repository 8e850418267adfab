"""Each JSON file here lists what one release's docs showed. Add one for each release, and never edit one."""

import json
from pathlib import Path

from tests.released.surface import IN_ORDER, REQUIRED, surface

IN_THE_CHANGELOG = {"--tz"}  # removed, with an upgrade step


def is_kept(title, released, today):
    if title.endswith(IN_ORDER):
        return today[: len(released)] == released
    return set(today) <= set(released) if title.endswith(REQUIRED) else set(released) - IN_THE_CHANGELOG <= set(today)


def test_all_that_was_released_is_still_offered():
    today, releases = surface(), sorted(Path(__file__).parent.glob("*.json"))
    broken = [
        f"{title} was {names} in {release.stem}, and is {today.get(title)}"
        for release in releases
        for title, names in json.loads(release.read_text()).items()
        if not is_kept(title, names, today.get(title, []))
    ]
    assert releases and not broken, "\n".join(broken)
