"""Sphinx's settings. `make docs` builds the manual in docs/_build."""

from importlib.metadata import version as installed_version

project = "robfw"
release = installed_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4  # as on a code host, so that links work in both
smartquotes = False  # they would make dashes of options such as --jobs

autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
default_role = "literal"  # docstrings mark code with single backticks
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_copyright = html_show_sourcelink = html_copy_source = False
html_context = {"default_mode": "light"}
html_sidebars = {page: [] for page in ("index", "concepts", "gallery")}
html_theme_options = {"header_links_before_dropdown": 6, "navbar_align": "left"}
html_static_path, html_css_files = ["site.css"], ["site.css"]
