import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def test_the_lesson_s_notebook_runs_and_shows_what_it_says(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "docs" / "lesson.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    overlaps = [int(percent) for percent in re.findall(r"overlap (\d+)%", printed)]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 5
    assert overlaps[0] > 70 and overlaps[-1] < 50
    assert re.search(r"\]: (frog|moth|beetle); fits: (True|False)", printed)
