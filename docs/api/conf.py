"""Sphinx's settings for the API reference, which ``make docs`` builds from the docstrings."""

import gpuclf

project = "gpuclf"
release = gpuclf.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["templates"]
exclude_patterns = ["templates"]
default_role = "py:obj"  # `name` links to that name's page

# Each name in a module's __all__ gets a page, unless gpuclf itself exports that name and so has one for it.
autosummary_ignore_module_all = False
autosummary_imported_members = True
autosummary_context = {"top_level": gpuclf.__all__}
autosummary_filename_map = {"gpuclf.flag": "gpuclf.flag-function"}  # some file systems take it for gpuclf.Flag

autodoc_typehints = "none"  # the docstrings give the types, in prose that must not be read as links
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
add_module_names = False

html_theme = "furo"
html_title = f"gpuclf {release}"
html_show_copyright = False
html_show_sourcelink = False
smartquotes = False  # types quote their options as Python does

suppress_warnings = ["ref.ref"]  # methods inherited from scikit-learn refer to the labels of its own manual
