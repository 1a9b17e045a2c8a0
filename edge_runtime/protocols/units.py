"""The units that pump telemetry comes in. Every conversion is a scale and an offset."""

_PSI = 6.894757293168
_ATMOSPHERE = 101.325
_BARREL = 0.158987294928
_GALLON = _BARREL / 42

# Each unit as (scale, offset) to the first of its kind. Plain pressures are gauge pressures.
_KINDS: dict[str, dict[str, tuple[float, float]]] = {
    "pressure": {
        "kPa": (1, 0), "Pa": (1e-3, 0), "MPa": (1e3, 0), "bar": (100, 0), "psi": (_PSI, 0),
        "kgf/cm2": (98.0665, 0), "psia": (_PSI, -_ATMOSPHERE), "bara": (100, -_ATMOSPHERE),
    },
    "temperature": {"degC": (1, 0), "degF": (5 / 9, -160 / 9), "K": (1, -273.15)},
    "length": {"m": (1, 0), "cm": (0.01, 0), "mm": (1e-3, 0), "in": (0.0254, 0), "ft": (0.3048, 0)},
    "force": {
        "N": (1, 0), "kN": (1e3, 0), "lbf": (4.4482216152605, 0), "klbf": (4448.2216152605, 0),
        "kgf": (9.80665, 0),
    },
    "torque": {
        "Nm": (1, 0), "kNm": (1e3, 0), "ft-lbf": (1.3558179483314, 0),
        "in-lbf": (0.1129848290276, 0),
    },
    "flow": {
        "m3/d": (1, 0), "m3/h": (24, 0), "L/s": (86.4, 0), "L/min": (1.44, 0),
        "bbl/d": (_BARREL, 0), "gal/min": (_GALLON * 1440, 0), "Mcf/d": (28.316846592, 0),
    },
    "power": {"kW": (1, 0), "W": (1e-3, 0), "hp": (0.7456998715823, 0)},
    "rate": {"Hz": (1, 0), "kHz": (1e3, 0), "rpm": (1 / 60, 0), "spm": (1 / 60, 0)},
    "acceleration": {"m/s2": (1, 0), "g": (9.80665, 0)},
    "velocity": {"m/s": (1, 0), "mm/s": (1e-3, 0), "in/s": (0.0254, 0)},
    "current": {"A": (1, 0), "mA": (1e-3, 0)},
    "voltage": {"V": (1, 0), "kV": (1e3, 0)},
    "share": {"fraction": (1, 0), "percent": (0.01, 0)},
}  # fmt: skip


def conversion(text: str) -> tuple[float, float]:
    """Return the scale and offset of a conversion written as "psi -> kPa"."""
    source, _, target = (part.strip() for part in text.partition("->"))
    for kind, units in _KINDS.items():
        if source not in units:
            continue
        if target not in units:
            raise ValueError(f'{text!r}: write "{source} -> " and a {kind}: {", ".join(units)}')
        (scale, offset), (to_scale, to_offset) = units[source], units[target]
        return scale / to_scale, (offset - to_offset) / to_scale
    known = ", ".join(unit for units in _KINDS.values() for unit in units)
    raise ValueError(f'{text!r}: write it like "psi -> kPa", with units from {known}')
