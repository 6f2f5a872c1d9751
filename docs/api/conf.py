"""Sphinx's settings for the API reference, which ``make docs`` builds from the docstrings."""

import gpuclf

project = "gpuclf"
release = gpuclf.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["templates"]
exclude_patterns = ["templates"]
default_role = "py:obj"  # `name` links to that name's page

autosummary_ignore_module_all = False  # each name in a module's __all__ gets a page
autodoc_typehints = "none"  # the docstrings give the types
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
add_module_names = False

html_theme = "furo"
html_title = f"gpuclf {release}"
html_show_copyright = False
html_show_sourcelink = False
