"""The public datasets, one module each.

A module exports a `readers.base.DatasetFormat` as `FORMAT`, and a dataset's entry in the config
names the module as its `reader`.
"""
