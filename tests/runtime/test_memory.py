import pytest

from fastcls.runtime.memory import _group_limits


@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [("0::/job/step", "", "memory.max"), ("4:memory:/job/step", "memory", "memory.limit_in_bytes")],
)
def test_the_limits_of_enclosing_groups_count(line, folder, name, tmp_path):
    (tmp_path / "cgroup").write_text(f"2:cpu:/\n{line}\n")
    (step := tmp_path / folder / "job/step").mkdir(parents=True)
    for group, limit in (step, "max"), (step.parent, "1000\n"), (step.parent.parent, "9000\n"):
        (group / name).write_text(limit)
    assert _group_limits(tmp_path, tmp_path / "cgroup") == [1000, 9000]
