import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_conda_environment_lists_the_dependencies_of_the_package():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    listed = re.findall(r"^  - (\S+>=\S+)$", (ROOT / "environment.yml").read_text("utf-8"), re.MULTILINE)
    from_conda = [name for name in required["dependencies"] if not name.startswith("array-api-")]
    expected = [f"python{required['requires-python']}", *from_conda]
    assert sorted(name.replace("matplotlib-base", "matplotlib") for name in listed) == sorted(expected)
