import os
import re
import subprocess
import sys


def test_the_demo_catches_the_ring_and_spares_the_customers(tmp_path):
    hostile = {"PYTHONIOENCODING": "ascii", "RINGFENCE_SHADOW": "true", "TMPDIR": str(tmp_path)}
    printed = subprocess.run(
        [sys.executable, "-m", "ringfence_services", "demo"],
        cwd=tmp_path,
        env=os.environ | hostile,
        capture_output=True,
        text=True,
        check=True,
    ).stdout

    def figure(name):
        return [float(n) for n in re.findall(rf"^  {name} +[#.]+ +([\d.]+)%", printed, re.M)]

    thieves, customers = re.search(r"(\d+) of the thief's 20 .* (\d+) of the 30", printed).groups()
    assert int(thieves) >= 19
    assert customers == "0"
    assert "overlap: " in printed
    copy, accuracy = figure("Ringfence")
    assert min(figure("no defence") + figure("per-account budgets")) > max(85, copy + 10)
    assert accuracy >= figure("bare model")[0] - 1
    assert " 0 of 697 refused" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["ringfence-demo.html"]
    page = (tmp_path / "ringfence-demo.html").read_text(encoding="utf-8")
    assert f"{copy}%" in page
    assert "thief-07" in page
