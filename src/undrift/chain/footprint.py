"""What the exported C takes on a Cortex-M4. The tests hold these to what the compiler gives."""

STACK = 512  # bytes
GENERAL_FLASH = 24_500  # bytes, of the library that loads blobs
_CODE = 23_200  # bytes, with a calibration compiled in
_NETWORK_CODE = 3_300
_STATE = 2_540
_NETWORK_STATE = 400


def flash_bytes(inputs: int, hidden: int, layers: int, bits: int) -> int:
    rows = 4 * hidden * layers
    weights = 4 * hidden * inputs + (2 * rows - 4 * hidden + 6) * hidden
    return _CODE + (_NETWORK_CODE + weights * bits // 8 + 6 * rows) * (layers > 0)


def state_bytes(hidden: int, layers: int, bits: int) -> int:
    per_unit = 24 if bits == 32 else 14
    return _STATE + (_NETWORK_STATE + per_unit * hidden * layers) * (layers > 0)


def added_flash_bytes(hidden: int, bits: int) -> int:
    """What the motion or the saturation network adds, at most."""
    return flash_bytes(7, hidden, 1, bits) - _CODE


def added_state_bytes(hidden: int, bits: int) -> int:
    return state_bytes(hidden, 1, bits) - _STATE
