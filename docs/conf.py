"""Build the manual with `python -m sphinx -W docs docs/_build`."""

import skreject

project = "skreject"
author = "The skreject developers"
copyright = "2027, The skreject developers"
release = skreject.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build"]
default_role = "literal"
myst_heading_anchors = 3

autodoc_typehints = "none"
# What scikit-learn's base classes add is documented there, with links that only resolve there.
autodoc_default_options = {
    "members": True,
    "imported-members": True,
    "inherited-members": "BaseEstimator,RegressorMixin,tuple,BaseException",
    "exclude-members": "get_metadata_routing,"
    + ",".join(f"set_{method}_request" for method in ("fit", "partial_fit", "predict", "score")),
}
numpydoc_show_class_members = False

html_theme_options = {"page_width": "1100px", "body_max_width": "none"}
