"""Upgrading the JSON tree of an earlier model format. The string literals are stored names, not Python names."""

from typing import Any


def migrate_model(model: dict[str, Any], version: int) -> dict[str, Any]:
    """Convert the tree `model` from format `version` to the current format, in place, and return it."""
    if version < 2:
        if model["type"] == "Bundle":
            for system in model["systems"]["items"].values():
                _migrate_format_1_system(system)
        model.pop("is_calibrated", None)  # format 1 set it for a Fusion without checking its training data
    return model


def _migrate_format_1_system(system: dict[str, Any]) -> None:
    system["snr"] |= {"type": "MeasureOptions", "method": "pauses"}
    streams = system["streams"]["items"]
    for name, stream in streams.items():
        streams[name] = {**stream, "type": "IvectorStream"} if stream else {"type": "OutsideStream"}
    for node in system["nodes"]["items"].values():
        if node["type"] == "Scoring":
            node["scorer"]["back_end"] = node["scorer"].pop("plda")
        else:
            node["combiner"].pop("is_calibrated", None)
