"""This package reads the record of what was asked, run and answered.

A story is the history of one request, in the JSON form that `carryon audit show` prints.
"""
