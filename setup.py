"""Build in an empty folder: from a kept `build/`, setuptools would also install removed modules."""

from tempfile import TemporaryDirectory

from setuptools import setup

with TemporaryDirectory() as folder:
    setup(options={"build": {"build_base": folder}})
