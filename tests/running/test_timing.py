"""The time that a report shows is that of all its cells, or none."""

import json


def timed(bench, **grid):
    bench.run(**grid)
    return json.loads((bench.out / "run.json").read_text())


def test_a_resume_keeps_the_time_and_more_cells_add_to_it(bench):
    bench.write()
    first = timed(bench, seeds=2)
    assert first["timing"]["seconds"] == first["seconds"]
    assert timed(bench, seeds=2)["timing"] == first["timing"]
    more = timed(bench, seeds=3)
    assert more["timing"]["seconds"] == round(first["seconds"] + more["seconds"], 2)
    bench.run(seeds=3, report=True)
    assert "s, for all cells" in (bench.out / "report.md").read_text()


def test_cells_that_were_not_timed_leave_the_time_out(bench):
    bench.write()
    bench.run(seeds=2)
    (bench.out / "run.json").unlink()  # As after a kill.
    bench.run(seeds=3, report=True)
    assert "| Time |" not in (bench.out / "report.md").read_text()
    assert timed(bench, seeds=3)["timing"] is None
