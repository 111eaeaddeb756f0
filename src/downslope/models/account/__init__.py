"""What is said of a fitted model. The terminal, `--json` and the page all take their words and figures here.

`telling.py` puts it together. Nothing in this package knows how it will be shown.
"""
