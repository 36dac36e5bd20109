"""Time zones as names that pandas accepts."""

import collections
import datetime
import re
import zoneinfo
from typing import Any

import numpy as np


def get_zone_name(zone: Any) -> str | None:
    """Return the name of a `tzinfo` from zoneinfo, pytz, dateutil or the standard library."""
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    if match := re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", repr(zone)):
        return f"dateutil/{match[1]}"
    if (offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(offset))
    if repr(zone) == "tzlocal()":
        return repr(zone)
    raise ValueError(f"The time zone {zone!r} has no name. Use `tz_convert` with a named zone.")


def apply_utc_offsets(local: Any, offsets: Any) -> Any:
    """Return the naive timestamps `local` in a zone that has the UTC `offsets` at those times.

    If the offsets change as no known zone's do, the result is in UTC.
    """
    instants = (local - offsets).tz_localize("UTC")
    if not len(changes := np.flatnonzero(offsets[1:] != offsets[:-1])):
        return instants.tz_convert(datetime.timezone(offsets[0]))
    rows = np.unique(np.r_[0, changes[:8], changes[:8] + 1, changes[-1] + 1, len(local) - 1])
    samples = list(zip(instants[rows].floor("us").to_pydatetime(), offsets[rows], strict=True))
    next_year = [samples[-1][0] + datetime.timedelta(weeks=week) for week in range(53)]
    futures = collections.defaultdict(list)
    for name in sorted(zoneinfo.available_timezones() - {"localtime"}, key=lambda n: (len(n), n)):
        zone = zoneinfo.ZoneInfo(name)
        if all(instant.astimezone(zone).utcoffset() == offset for instant, offset in samples):
            futures[tuple(instant.astimezone(zone).utcoffset() for instant in next_year)].append(
                name
            )
    # The zones that fit nearly always share their rules. Otherwise take the most widespread rules.
    for names in sorted(futures.values(), key=len, reverse=True):
        for name in names:
            if ((zoned := instants.tz_convert(name)).tz_localize(None) == local).all():
                return zoned
    return instants
