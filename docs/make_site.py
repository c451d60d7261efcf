"""Builds the manual as a site that needs no network, and the examples as notebooks. `make docs` runs it."""

import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import jupytext
from sphinx.cmd.build import main as sphinx_build

ROOT = Path(__file__).parents[1]
SITE = ROOT / "site"
LINKED = ("*.md", "CITATION.cff", "docs/**/*.md", "docs/pictures/*", "examples/*.py", "src/**/*.toml")


def front_page() -> str:
    """The README. Each row of its table of pages becomes a part of the navigation."""
    readme = (ROOT / "README.md").read_text("utf-8")
    rows = re.findall(r"^\| \*\*(.+?)\*\*(.*)", readme.split("\n## Manual")[1], re.MULTILINE)
    for caption, row in rows:
        pages = "\n".join(re.findall(r"\]\((.+?)\.(?:md|py)\)", row))
        readme += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"
    return readme


def convert_example(script: Path) -> None:
    """Write it as a notebook, and as a page with its pictures."""
    notebook = jupytext.read(script, fmt="py:percent")
    notebook.metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    for folder in (script.parent, SITE / "examples"):
        jupytext.write(notebook, folder / f"{script.stem}.ipynb")
    parts = []
    for cell in notebook.cells:
        parts.append(cell.source if cell.cell_type == "markdown" else f"```python\n{cell.source}\n```")
        parts += [f"![The figure](../docs/pictures/{name})" for name in re.findall(r'savefig\("(.+?)"', cell.source)]
    parts.append(f"Download this example as [a notebook]({script.stem}.ipynb) or as [a script](./{script.name}).")
    script.with_suffix(".md").write_text("\n\n".join(parts), "utf-8")


def gather(source: Path) -> None:
    """Copy all that the pages link to. Links to the examples then lead to their pages."""
    for path in (path for pattern in LINKED for path in ROOT.glob(pattern)):
        copy = source / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    (source / "README.md").rename(source / "index.md").write_text(front_page(), "utf-8")
    notebooks = [path for path in source.glob("examples/*.py") if path.read_text("utf-8").startswith("# %%")]
    link = re.compile(rf"(examples/(?:{'|'.join(path.stem for path in notebooks)}))\.py\)")
    for page in source.rglob("*.md"):
        page.write_text(link.sub(r"\1.md)", page.read_text("utf-8")), "utf-8")
    for script in notebooks:
        convert_example(script)


if __name__ == "__main__":
    shutil.rmtree(SITE, ignore_errors=True)
    (SITE / "examples").mkdir(parents=True)
    with TemporaryDirectory() as folder:
        gather(Path(folder))
        options = [
            "--quiet",
            "--fail-on-warning",
            "--conf-dir",
            str(ROOT / "docs"),
            "--doctree-dir",
            f"{folder}/.trees",
        ]
        sys.exit(sphinx_build([*options, folder, str(SITE)]))
