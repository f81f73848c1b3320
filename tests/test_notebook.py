import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.download
def test_the_notebook_tunes_reports_speaks_and_merges(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(EXAMPLES / "new_voice.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": EXAMPLES}}).execute()
    _, tuned, spoken, merged = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    printed = "".join(output.text for output in tuned if output.get("name") == "stdout")
    assert "<audio" in Path(re.search(r"Open (.*)", printed)[1]).read_text("utf-8")
    assert "<audio" in spoken[-1].data["text/html"]
    assert merged[-1].data["text/plain"] == "['mine']"
