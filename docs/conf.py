"""Sphinx's settings. The source is the whole repository, so that links are those of its files."""

import re
import shutil

project = html_title = "lspibench"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
exclude_patterns = [".*", "runs", "site"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3
myst_enable_extensions = ["attrs_inline"]
smartquotes_action = "D"  # Dashes only, as the quotes round a setting's value must stay straight.
default_role = "literal"
# Annotations hold the aliases that validate arguments, which users never see.
autodoc_typehints = "none"
napoleon_attr_annotations = False
# These two keep names that share a description in one entry.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_show_copyright = html_copy_source = html_domain_indices = False

CONTENTS = {
    "Start": ["tutorial", "python", "benchmark"],
    "Experiments": ["suites", "control", "prediction", "projections", "reports", "runs"],
    "Logs": ["fit", "logs"],
    "Your own code": ["plugins", "compiling", "studies"],
    "Built-in parts": ["learners", "lspi-plus", "bases", "policies", "models", "tetris"],
    "Reference": ["reference", "formats"],
    "Project": ["speed", "contributing", "architecture", "../CHANGELOG"],
}
REPORT_LINK = re.compile(r"\]\(((?:\.\./)?reports/[^)#]+)\.md\)")


def adapt_page(app, name, source):
    """Link to each report's own HTML page, and give the home page the sidebar's contents."""
    source[0] = REPORT_LINK.sub(r"](\1.html){.external}", source[0])
    if name == root_doc:
        for caption, pages in CONTENTS.items():
            entries = "".join(f"docs/{page}\n" for page in pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def drop_module_docstring(app, kind, name, member, options, lines):
    """The reference is arranged by task, so a module may begin in the middle of a section."""
    if kind == "module":
        lines.clear()


def complete_site(app, error):
    if error is None:
        shutil.copytree(app.srcdir / "reports", app.outdir / "reports", dirs_exist_ok=True)
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", adapt_page)
    app.connect("autodoc-process-docstring", drop_module_docstring)
    app.connect("build-finished", complete_site)
