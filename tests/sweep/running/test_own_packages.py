import importlib
import sys

from gpuclf.sweep.running.own_packages import find_own_packages


def test_what_an_installer_put_in_a_folder_is_not_the_users_own(tmp_path, monkeypatch):
    for file in ("handwritten.py", "put_module.py", "put_package/__init__.py", "put-1.dist-info/METADATA"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    (tmp_path / "put-1.dist-info/RECORD").write_text("put_module.py,sha256=a,0\nput_package/__init__.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    names = {"handwritten", "put_module", "put_package"}
    for name in names:
        importlib.import_module(name)
    found = find_own_packages()
    for name in names:
        del sys.modules[name]
    assert names.intersection(found) == {"handwritten"}
