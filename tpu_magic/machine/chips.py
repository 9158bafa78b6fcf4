"""Find TPU chips in sysfs, without opening them."""

from dataclasses import dataclass
from pathlib import Path

_GOOGLE = "0x1ae0"


@dataclass(frozen=True)
class Chip:
    generation: str
    devices: int = 1


# By PCI device id, with the subsystem id where two generations share one.
_CHIPS = {
    ("0x0027", "0x004e"): Chip("v2", devices=2),
    ("0x0027", "0x004f"): Chip("v3", devices=2),
    ("0x005e", None): Chip("v4"),
    ("0x0063", None): Chip("v5e"),
    ("0x0062", None): Chip("v5p"),
    ("0x006f", None): Chip("v6e"),
    ("0x0076", None): Chip("7x", devices=2),
    ("0x0083", None): Chip("8i"),
    ("0x007c", None): Chip("8t"),
    ("0x0056", None): Chip("unnamed"),
}


def find_chips(root: Path = Path("/")) -> tuple[Chip, ...]:
    chips = {}
    for entry in sorted(root.glob("sys/bus/pci/devices/*")):
        # A link in a described machine must not lead into the real one.
        if _read(entry / "vendor") == _GOOGLE and entry.resolve().is_relative_to(root.resolve()):
            device, subsystem = _read(entry / "device"), _read(entry / "subsystem_device")
            if chip := _CHIPS.get((device, subsystem)) or _CHIPS.get((device, None)):
                # One chip can show as several PCI functions: 0000:00:04.0 and 0000:00:04.1.
                chips[entry.name.partition(".")[0]] = chip
    return tuple(chips.values())


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
