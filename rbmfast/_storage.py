"""The model file: a zip archive of one JSON document and the .npy arrays that it refers to."""

import io
import json
import os
import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 2
DOCUMENT = "rbmfast.json"

Tree = dict[str, Any]
"""JSON's types, with NumPy arrays and scalars among the leaves."""


def write(path: str | os.PathLike[str], tree: Tree) -> None:
    """Replaces the file in one step, so that a failure leaves the earlier one whole."""
    arrays: dict[str, np.ndarray[Any, Any]] = {}

    def encode(leaf: Any) -> Any:
        if isinstance(leaf, np.generic):
            return leaf.item()
        if isinstance(leaf, range):
            return list(leaf)
        name = f"{len(arrays)}.npy"
        arrays[name] = np.asarray(leaf)
        if arrays[name].dtype.hasobject:
            if arrays[name].ndim == 0:
                raise ValueError(f"cannot save {leaf!r}")
            return arrays.pop(name).tolist()
        return {"$array": name}

    document = json.dumps({"format": FORMAT_VERSION, **tree}, default=encode)
    target = Path(path).resolve()
    draft = target.with_name(f".rbmfast-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo(DOCUMENT), document)
                for name, array in arrays.items():
                    with archive.open(name, "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(file: io.BufferedReader) -> Tree:
    with zipfile.ZipFile(file) as archive:
        unread = {info.filename: info for info in archive.infolist()}

        def contents(name: str) -> bytes:
            # Stored members, each read once, cannot expand. Reading to the end checks the CRC.
            info = unread.pop(name)
            if info.compress_type != zipfile.ZIP_STORED:
                raise ValueError(f"{name} is compressed")
            return archive.read(info)

        def decode(node: Tree) -> Any:
            if "$array" not in node:
                return node
            return np.lib.format.read_array(
                io.BytesIO(contents(node["$array"])), allow_pickle=False
            )

        tree: Tree = json.loads(contents(DOCUMENT), object_hook=decode)
    if tree["format"] not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"it has format version {tree['format']}, and this release reads up to {FORMAT_VERSION}"
        )
    return tree
