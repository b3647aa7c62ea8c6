import importlib
import sys

import pytest

HEAD = "from undrift.core.compiled import compiled\n"
INNER = HEAD + "GAIN = {}\n@compiled\ndef inner(x):\n    return x + {}\n"
OUTER = HEAD + "import callee\n@compiled\ndef outer(x):\n    return callee.GAIN * callee.inner(x)\n"


def test_the_cache_is_used_until_another_file_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(OUTER)
    for gain, offset, hits in [(2, 1, 0), (2, 1, 1), (3, 1, 0), (3, 5, 0)]:
        (tmp_path / "callee.py").write_text(INNER.format(gain, offset))
        importlib.invalidate_caches()
        outer = importlib.import_module("caller").outer
        assert outer(1.0) == pytest.approx(gain * (1 + offset))
        assert sum(outer.stats.cache_hits.values()) == hits
        del sys.modules["caller"], sys.modules["callee"]
