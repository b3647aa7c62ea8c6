import importlib
import os
import subprocess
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


def test_a_new_process_says_that_it_compiles_and_the_next_does_not(tmp_path):
    (tmp_path / "ones.py").write_text(
        HEAD + "import numpy as np\n@compiled\ndef ones(n):\n    return np.ones(n)\n"
    )
    program = (
        "import logging, ones; logging.basicConfig(level='INFO');"
        "print(ones.ones(3).sum(), len(ones.ones.stats.cache_hits))"
    )
    first, second = (
        subprocess.run(
            [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
        )
        for _ in range(2)
    )
    assert (first.stdout, "Compiling" in first.stderr) == ("3.0 0\n", True)
    assert (second.stdout, second.stderr) == ("3.0 1\n", "")


@pytest.mark.parametrize("fault", ["nowhere to write", "full", "emptied", "damaged"])
def test_it_runs_without_a_cache(tmp_path, fault):
    (tmp_path / "one.py").write_text(INNER.format(1, 1))
    env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}

    def run(first=""):
        program = (
            f"{first}\nimport one; print(one.inner(1), sum(one.inner.stats.cache_hits.values()))"
        )
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    if fault == "nowhere to write":
        (tmp_path / "__pycache__").touch()
        env["HOME"] = env["XDG_CACHE_HOME"] = str(tmp_path / "__pycache__")
        assert run() == ["2", "0"]
    elif fault == "full":
        assert run("import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9, 9))") == ["2", "0"]
    else:
        run()
        for file in (tmp_path / "__pycache__").iterdir():
            file.write_bytes(file.read_bytes()[: 40 * (fault == "damaged")])
        assert [run(), run()] == [["2", "0"], ["2", "1"]]


def test_a_callee_is_compiled_once_for_all_constants_and_gets_no_machine_code():
    from undrift.core.compiled import compiled

    inner = compiled(lambda x, k: x * k)
    assert compiled(lambda x: inner(x, 2) + inner(x, 3))(1.0) == 5
    (linked,) = inner.callee.overloads.values()
    assert not inner.overloads
    assert not linked.library.get_pointer_to_function(linked.fndesc.mangled_name)
    assert inner(2.0, 4) == 8
