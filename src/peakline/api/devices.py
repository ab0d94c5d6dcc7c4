"""Lists the catalog, or the devices of this machine."""

from copy import copy
from typing import Any

from peakline.catalog.lookup import matching_ids, search_ids
from peakline.catalog.store import read_heading
from peakline.catalog.systems import System, search_systems
from peakline.model.arguments import as_flag, as_text

_HEADING = ("name", "vendor", "kind", "architecture", "names", "reported")


def devices(text: str = "", *, local: bool = False) -> list[dict[str, Any]]:
    """The records of `peakline devices --json` that hold all the words of `text`.

    Systems are listed where there is no text, or no device has its words.
    `load` takes any record's "id", and `measure` a local one's.
    """
    if as_flag(local, "local"):
        return _local_records(as_text(text, "text").lower().split())
    ids = search_ids(as_text(text, "text"))
    systems = [] if ids and text.strip() else search_systems(text)
    return [*map(_catalog_record, ids or matching_ids(text)), *map(_system_record, systems)]


def _catalog_record(device_id: str) -> dict[str, Any]:
    heading = read_heading(device_id)
    # Copied, so that a caller cannot change the catalog's own lists.
    return {"id": device_id} | {key: copy(getattr(heading, key)) for key in _HEADING}


def _system_record(system: System) -> dict[str, Any]:
    return {
        "id": system.id,
        "name": f"{system.name}: {system.parts}",
        "vendor": system.vendor,
        "kind": "system",
        "architecture": None,
        "names": list(system.names),
        "reported": [],
    }


def _local_records(words: list[str]) -> list[dict[str, Any]]:
    from peakline.measurement.devices import local_devices

    records = []
    for device in local_devices():
        if all(word in f"{device.id} {device.name}".lower() for word in words):
            ids = matching_ids(device.name)
            records.append({**device._asdict(), "catalog": ids[0] if len(ids) == 1 else None})
    return records
