import numpy as np

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv


def test_a_finished_studys_aggregates_are_copied_and_nothing_else(finished, capsys):
    finished.write_study(
        figures={"nodes": {"kind": "high_nodes", "dataset": "phantom", "rows": ["mvgfdr"]}}
    )
    out, bench = finished.folder / "reference", finished.folder / "bench.json"

    def copy(*more):
        return main(["reference", *finished.options, f"--out={out}", *more])

    assert copy() == 1
    assert "Run the workflow" in capsys.readouterr().err
    assert finished.snakemake(*(f"{k}={v}" for k, v in finished.settings.items())).returncode == 0
    bench.write_text("{}")
    assert [copy(f"--bench={bench}"), copy(), copy("--splits=1")] == [0, 0, 1]
    assert {path.relative_to(out).as_posix() for path in out.rglob("*.*")} == {
        *("reference.json", "metrics.csv", "statistics.csv", "runs.csv", "confusions.csv"),
        *("bench.json", "figures/map.png", "tables/main.csv", "tables/main.md", "tables/main.tex"),
    }
    rows = read_csv(out / "confusions.csv")
    cells = [int(row["eyes"]) for row in rows if row["model"] == "mvgfdr"]
    matrices = np.reshape(cells, (2, 5, 5))
    (_, row) = read_csv(out / "tables/main.csv")
    assert float(row["accuracy_mean"]) == np.trace(matrices.sum(axis=0)) / 32

    (out / "reference.json").unlink()
    assert copy() == 1
    assert "would be lost" in capsys.readouterr().err
