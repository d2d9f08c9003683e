from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

import rbmfast

headers = [rbmfast.get_include()]
setup(
    ext_modules=cythonize(
        [
            Extension("downstream_cython", ["downstream_cython.pyx"], include_dirs=headers),
            Extension("downstream_c", ["downstream_c.c"], include_dirs=headers),
        ],
        include_path=[str(Path(rbmfast.__file__).parent.parent)],  # for editable installs
        build_dir="build",
    )
)
