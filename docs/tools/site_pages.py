"""MkDocs hooks for what the site has beyond `docs/`: the README, the notebooks, and the API."""

import re
from pathlib import Path

import api_reference
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
API = {f"api/{module.__name__}.md": module for module in api_reference.public_modules()}


def on_config(config):
    config.nav[-1]["Reference"] += sorted(API)


def on_files(files, config):
    pages = {uri: api_reference.render(module) for uri, module in API.items()}
    pages["index.md"] = (ROOT / "README.md").read_text()
    pages |= {name: (ROOT / name).read_text() for name in ("CHANGELOG.md", "CONTRIBUTING.md")}
    for uri, text in pages.items():
        files.append(File.generated(config, uri, content=text))
    for path in ROOT.glob("notebooks/*.ipynb"):
        files.append(File.generated(config, f"notebooks/{path.name}", abs_src_path=str(path)))


def on_page_markdown(markdown, **_):
    """Links are written for the repository, whose root and `docs/` are one folder in the site."""
    return re.sub(r"\]\((docs|\.\.)/", "](", markdown)
