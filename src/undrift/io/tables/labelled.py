"""Lines that label their values, as firmware prints them, turned into a table's rows.

A sample may be one line, `ax=0.1 | ay=0.2 | ...`, or several, `Accel X: 0.1, Y: 0.2, Z: 9.8 m/s^2`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice, pairwise
from operator import xor

from undrift.io.tables.cells import MINUS
from undrift.io.tables.headers import GYRO, VOCABULARY, element_names, find_columns
from undrift.io.tables.layout import MOST_COLUMNS

_CLOCK = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d:\d\d(?:[.:]\d+)?Z?"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_VALUE = re.compile(rf"(?<![\w^.])(?!(?<=\w\[)\d\])({_CLOCK}|{_NUMBER})")
_LABELLED = re.compile(r"""[^\W_][\])"']?\s*[:=\[(][\s:=\[("']*$""")
_UNITS = r"m/s(?:\^?2|²|/s)|(?:rad\w*|deg\w*|°)/s\w*|dps|m?g|[uµμ]T|[uµm]?s|(?:[°*]|deg\w* ?)?[CF]"
_TRAILING_UNIT = re.compile(rf"[\s\])]*({_UNITS})(?![\w/]|[\"']?\s*[:=\[(])", re.I)
_BARE_AXIS = re.compile(rb"\s*[xyzw]\s*[:=]", re.I)
_SENTENCE = re.compile(
    rf"""\W*?({_CLOCK}|{_NUMBER}|)[^$\d]*\$(\w+),(.*)\*([\dA-Fa-f]{{4}}|[\dA-Fa-f]{{2}})""".encode()
)
"""With NMEA's checksum, or with a CRC, which is not checked."""
_HOST_TIME = "terminal time"
"""A name that ranks below any clock of the device's own."""
_FEWEST_REPEATS = 3
_MOST_KINDS = 24  # of line in one sample
_LONGEST_LINE = 4000


@dataclass
class _Vector:
    """Values that share a label."""

    stem: str
    unit: str
    axes: list[str]


def _names(labels: tuple[str, ...]) -> list[str]:
    """From the text before each value of a line, and after the last."""
    vectors: list[_Vector] = []
    for k, text in enumerate(labels):
        if vectors and (unit := _TRAILING_UNIT.match(text)):
            vectors[-1].unit, text = unit[1], text[unit.end() :]
        if k == len(labels) - 1:
            break
        text = re.sub(r"\bx\W{0,2}y\W{0,2}z\b", "", text, flags=re.I)
        unit = re.search(r"[\[(]([^\d\W][^\])]*)[\])]", text)
        parts = re.findall(r"\w[\w /]*(?:\[\d\])?", text.replace(unit[0], "") if unit else text)
        label = " ".join(
            parts[-2:] if parts and len(parts[-1].strip()) == 1 else parts[-1:]
        ).strip()
        split = re.fullmatch(r"(?:(.*?) +)?([xyz])", label, re.I)
        stem, axis = (split[1] or "", split[2]) if split else (label, "")
        if stem or not vectors:
            vectors.append(_Vector(stem, unit[1] if unit else "", []))
        vectors[-1].axes.append(axis)
    names = []
    for v in vectors:
        own = element_names(v.stem or "value", len(v.axes))
        own = [f"{v.stem}.{axis}".strip(".") for axis in v.axes] if all(v.axes) else own
        names += [f"{name} [{v.unit}]" if v.unit else name for name in own]
    return names


class _Lines:
    """Without colour codes or odd spaces. A line that begins `X =` gets its heading."""

    def __init__(self) -> None:
        self._heading = b""

    def __call__(self, text: bytes) -> Iterator[bytes]:
        text = re.sub(rb"\x1b\[[\d;]*[mK]", b"", text) if b"\x1b" in text else text
        text = text.replace(MINUS.encode(), b"-")
        text = re.sub(rb"([:=,\[(] *-) +(?=\d)", rb"\1", text) if b"- " in text else text
        for line in text.removeprefix(b"\xef\xbb\xbf").replace(b"\xc2\xa0", b" ").splitlines():
            if (line := line.rstrip()).startswith((b"- ", b"  - ")):
                continue  # an element of a YAML list
            if line.endswith(b":"):
                self._heading = line
            elif self._heading and _BARE_AXIS.match(line):
                line = self._heading + line
            yield line


def _pattern(labels: tuple[str, ...]) -> re.Pattern[bytes]:
    space = r"\s*+"
    texts = [space + "".join(re.escape(word) + space for word in text.split()) for text in labels]
    return re.compile(f"((?>{_CLOCK}|{_NUMBER}|-?nan|-?inf))".join(texts).encode(), re.I)


class Template:
    """Gives tab-separated rows for whole lines. An unfinished sample waits for the next call."""

    def __init__(self, kinds: list[tuple[str, ...]], last: int) -> None:
        """A sample ends with the `last` of its `kinds` of line. The others may be absent."""
        self.header = [name for labels in kinds for name in _names(labels)]
        self._patterns, self._last = [_pattern(labels) for labels in kinds], last
        self._blank = [b"\t" * (len(labels) - 2) for labels in kinds]
        self._row, self._lines, self._begun = list(self._blank), _Lines(), False
        labels = {word for kind in kinds for word in re.findall(r"\w\w+\W", " ".join(kind))}
        self._damaged = re.compile(
            "|".join(map(re.escape, sorted(labels))).encode() or rb"\d", re.I
        )

    def __call__(self, lines: bytes) -> bytes:
        rows = []
        for line in self._lines(lines):
            for k, pattern in enumerate(self._patterns):
                if match := pattern.fullmatch(line):
                    if self._row[k] is not self._blank[k]:
                        rows.append(self._finish())
                    self._row[k] = b"\t".join(match.groups())
                    if k == self._last:
                        rows.append(self._finish())
                    break
            else:
                if self._begun and len(self._patterns) == 1 and self._damaged.search(line):
                    rows.append(b"?\n")  # so that it is counted, and takes up its time
        return b"".join(rows)

    def _finish(self) -> bytes:
        row, self._row, self._begun = self._row, list(self._blank), True
        return b"\t".join(row) + b"\n"


class Sentences:
    """Gives rows for the commonest kind of line like `$VNYMR,1.0,2.0*6F`, perhaps after a time."""

    def __init__(self, found: list[tuple[bytes, ...]]) -> None:
        self._tag = Counter(tag for _, tag, *_ in found).most_common(1)[0][0]
        time, _, fields, _ = [x for x in found if x[1] == self._tag][-1]
        known = VOCABULARY["sentences"].get(self._tag.decode(), "")
        names = (
            re.sub(r"\b([mag])( \[.*?\])", r"\1x\2,\1y\2,\1z\2", known).split(",") if known else []
        )
        names += [f"value #{k + 1}" for k in range(len(names), fields.count(b",") + 1)]
        self.header, self._begun = [_HOST_TIME] * bool(time) + names, False

    def __call__(self, lines: bytes) -> bytes:
        rows = []
        for line in lines.splitlines():
            time, tag, fields, checksum = m.groups() if (m := _SENTENCE.match(line)) else [b""] * 4
            own = reduce(xor, tag + b"," + fields)
            if tag == self._tag and (len(checksum) > 2 or int(checksum, 16) == own):
                rows.append(b"\t".join([*[time] * bool(time), *fields.split(b",")]) + b"\n")
                self._begun = True
            elif self._begun and self._tag in line:
                rows.append(b"?\n")  # so that it is counted, and takes up its time
        return b"".join(rows)


def _labels(line: str) -> tuple[str, ...]:
    return tuple(" ".join(text.split()) for text in _VALUE.split(line[:_LONGEST_LINE])[::2])


def looks_labelled(line: str) -> bool:
    labels = _labels(line)[:-1]
    marked = sum(bool(_LABELLED.search(text)) for text in labels) >= 2
    return (
        marked
        or bool(_SENTENCE.match(line.encode()))
        or any(text.endswith(("->", "(", "[")) and '"' not in line for text in labels)
    )


def _unlabelled_header(lines: list[str], first: int) -> list[str]:
    """From a line above the `first` row, if one has a word for each value."""
    values = _VALUE.findall(lines[first])
    clock = [_HOST_TIME] * bool(re.fullmatch(_CLOCK, values[0]))
    for line in reversed(lines[:first]):
        names = re.split(r"\s*[,;\t]\s*", line.rpartition("->")[2].strip())
        if len(clock + names) == len(values) and all(re.match(r"[^\W\d]", x) for x in names):
            return clock + names
    return clock + [f"value #{k + 1}" for k in range(len(values) - len(clock))]


def find_template(head: bytes) -> Template | Sentences | None:
    """None unless most of these lines repeat a few patterns that label or bracket their values."""
    first_lines = head[:60_000].splitlines()[:300] if b"$" in head[:5000] else []
    found = [m.groups() for line in first_lines if (m := _SENTENCE.match(line[:_LONGEST_LINE]))]
    if len(found) >= max(_FEWEST_REPEATS, len(first_lines) / 4):
        return Sentences(found)
    lines = [line.decode(errors="replace") for line in islice(_Lines()(head), 300)]
    if not re.search(r"([^\W\de]|[\[(>]).*\d", "\n".join(lines[len(lines) // 2 :][:20])):
        return None
    order = [_labels(line) for line in lines]
    counts = Counter(labels for labels in order if len(labels) > 1)
    most = max(counts.values(), default=0)
    kinds = [labels for labels, n in counts.items() if n >= max(2, most / 20)]
    if most < _FEWEST_REPEATS or len(kinds) > _MOST_KINDS:
        return None
    width = sum(len(labels) - 1 for labels in kinds)
    if (
        2 * sum(counts[labels] for labels in kinds) < counts.total()
        or not 3 <= width <= MOST_COLUMNS
    ):
        return None
    # A capture can begin in the middle of a sample, and an empty line shows where one ends.
    regular = [labels for labels in kinds if counts[labels] > 0.6 * most]
    ends = {a for a, b in pairwise(order) if a in regular and b == ("",)}
    template = Template(
        kinds, kinds.index(ends.pop() if len(ends) == 1 and len(regular) < 6 else regular[-1])
    )
    if any(re.search(r"\(\d*\.\d+\)", line) for line in lines[len(lines) // 2 :]):
        return None  # an accountant's negative number, whose sign would be lost
    first, text = order.index(kinds[0]), "".join(x for labels in kinds for x in labels)
    if len(kinds) == 1 and re.fullmatch(r"[-\[\](),;>]*[\[(>][-\[\](),;>]*", text.replace(" ", "")):
        template.header = _unlabelled_header(lines, first)
        return template
    if re.fullmatch(_CLOCK, _VALUE.findall(lines[first])[0]) and not kinds[0][0].strip("[( "):
        template.header[0] = _HOST_TIME
    marked = sum(bool(_LABELLED.search(x)) for labels in kinds for x in labels[:-1])
    # Several kinds of line with bare labels and no units are a table with a column of tags.
    plain = len(kinds) == 1 or any(name.endswith("/s]") for name in template.header)
    named = plain and set(GYRO) <= set(find_columns(template.header))
    return template if marked >= 2 or (marked and width >= 6) or named else None
