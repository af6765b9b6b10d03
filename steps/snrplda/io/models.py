"""Model files: a zip archive of .npy arrays and one JSON tree of settings, with a format version and no pickles.

The tree mirrors the model's dataclasses, under the names that `stored_names` gives. A new field needs a default
that keeps the meaning of old files; any other change needs a new FORMAT_VERSION and a step in `migrations`.
The zip comment, which ends the file, is a checksum of all preceding bytes.

A node of the tree is a JSON scalar, a list (for a tuple), or one of these objects:
    {"array": "0.npy"}              an array, by its member of the zip archive
    {"items": {KEY: NODE, ...}}     a dict
    {"type": NAME, FIELD: NODE}     a dataclass
"""

import io
import json
import math
import mmap
import os
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, cast, get_args, get_origin, get_type_hints

from snrplda.arrays import Array
from snrplda.errors import InputError
from snrplda.installation import VERSION
from snrplda.io.migrations import migrate_model
from snrplda.io.output_files import open_output
from snrplda.io.stored_names import get_stored_field_name, get_stored_type_name
from snrplda.ledger import PathLike

import numpy as np

FORMAT_VERSION = 2
BUNDLE_FILE = "system.mdl"  # in a bundle's directory
_TREE_MEMBER_NAME = "model.json"
_CHECKSUM_BYTES = 8  # a CRC-32 in hexadecimal
# What decoding a corrupt or foreign file can raise.
_DECODING_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(path: PathLike, model: object) -> None:
    """Write `model`, a dataclass of arrays, JSON scalars, tuples, dicts and further dataclasses."""
    arrays: list[Array] = []
    tree = {"format_version": FORMAT_VERSION, "written_by": VERSION, "model": _encode_node(model, arrays)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = bytes(_CHECKSUM_BYTES)  # a placeholder
        archive.writestr(zipfile.ZipInfo(_TREE_MEMBER_NAME), json.dumps(tree, indent=1))
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    content = buffer.getbuffer()
    content[-_CHECKSUM_BYTES:] = _compute_checksum(content)
    with open_output(path) as file:
        file.write(content)


def _encode_node(value: Any, arrays: list[Array]) -> Any:
    """Return the JSON node of `value`, and append the arrays that it refers to to `arrays`."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": f"{len(arrays) - 1}.npy"}
    if is_dataclass(value):
        node = {"type": get_stored_type_name(type(value))}
        for field in fields(value):
            stored_name = get_stored_field_name(type(value), field.name)
            node[stored_name] = _encode_node(getattr(value, field.name), arrays)
        return node
    if isinstance(value, dict):
        return {"items": {key: _encode_node(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encode_node(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def read_checksums(path: PathLike) -> bytes:
    """Return the checksums of a model file's members, which identify its content without reading it."""
    with zipfile.ZipFile(path) as archive:
        return b"".join(member.CRC.to_bytes(4) for member in archive.infolist())


def _compute_checksum(content: memoryview) -> bytes:
    """Return the checksum of a whole file's `content`, excluding the checksum field at its end."""
    return b"%08x" % zlib.crc32(content[:-_CHECKSUM_BYTES])


def load[Model](path: PathLike, model_type: type[Model] | UnionType) -> Model:
    """Return the model in `path`, which must be a `model_type`: a dataclass, or a union of dataclasses.

    Only the dataclasses that the annotations of `model_type` refer to can be instantiated.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            tree = json.loads(archive.read(_TREE_MEMBER_NAME))
            version = tree["format_version"]
            if version > FORMAT_VERSION:
                raise InputError(f"{path} was written by snrplda {tree['written_by']}; upgrade to read it")
            if version > 1:  # format 1 has only the checksums of the zip members
                _verify_checksum(path)
            _check_model_type(path, tree["model"]["type"], model_type)
            decoder = _TreeDecoder(archive, os.path.getsize(path), _collect_dataclasses(model_type))
            return decoder.decode_node(migrate_model(tree["model"], version))
    except InputError:
        raise
    except _DECODING_ERRORS as error:
        if isinstance(error, OSError) and error.filename:  # the file could not be opened
            raise
        raise InputError(
            f"{path} is not a whole snrplda model ({error}). "
            "Copy or train it again. Pickles are never loaded, and Kaldi's models need utils/import_kaldi.py"
        ) from None


def _verify_checksum(path: PathLike) -> None:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if _compute_checksum(memoryview(content)) != content[-_CHECKSUM_BYTES:]:
            raise ValueError("its checksum does not match")


def _check_model_type(path: PathLike, actual_name: str, model_type: type | UnionType) -> None:
    model_classes = get_args(model_type) or [model_type]
    expected_names = [get_stored_type_name(cast(type, model_class)) for model_class in model_classes]
    if actual_name not in expected_names:
        raise InputError(
            f"{path} holds a model of type {actual_name}, where {' or '.join(expected_names)} is expected; "
            "check the order of the arguments"
        )


def _collect_dataclasses(annotation: Any) -> dict[str, Any]:
    """Return each dataclass that a value of type `annotation` can contain, by its stored type name."""
    if get_origin(annotation) is np.ndarray:
        return {}
    classes_by_name = {}
    member_annotations = get_args(annotation)
    if is_dataclass(annotation) and isinstance(annotation, type):
        classes_by_name[get_stored_type_name(annotation)] = annotation
        member_annotations = tuple(get_type_hints(annotation).values())
    for member_annotation in member_annotations:
        classes_by_name |= _collect_dataclasses(member_annotation)
    return classes_by_name


class _TreeDecoder:
    """Builds values from the nodes of one model file."""

    def __init__(self, archive: zipfile.ZipFile, file_size: int, classes_by_name: dict[str, Any]) -> None:
        self._archive = archive
        self._file_size = file_size
        self._classes_by_name = classes_by_name

    def decode_node(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(self.decode_node(item) for item in node)
        if not isinstance(node, dict):
            return node
        if "type" in node:
            return self._decode_dataclass(node)
        if "array" in node:
            return self._read_array(node["array"])
        return {key: self.decode_node(item) for key, item in node["items"].items()}

    def _decode_dataclass(self, node: dict[str, Any]) -> Any:
        values = {stored_name: self.decode_node(item) for stored_name, item in node.items()}
        model_class = self._classes_by_name[values.pop("type")]
        field_names = {get_stored_field_name(model_class, field.name): field.name for field in fields(model_class)}
        return model_class(**{field_names[stored_name]: value for stored_name, value in values.items()})

    def _read_array(self, member_name: str) -> Array:
        """Return the array in a .npy member. Its sizes are checked before any memory is allocated for it."""
        member_size = self._archive.getinfo(member_name).file_size
        if member_size > self._file_size:
            raise ValueError(f"{member_name} declares {member_size} bytes, and the file has {self._file_size}")
        content = io.BytesIO(self._archive.read(member_name))  # zipfile verifies the CRC only after a complete read
        np.lib.format.read_magic(content)
        shape, _, dtype = np.lib.format.read_array_header_1_0(content)
        if content.tell() + math.prod(shape) * dtype.itemsize != member_size:
            raise ValueError(f"{member_name} has {member_size} bytes, which does not match its shape {shape}")
        content.seek(0)
        return np.lib.format.read_array(content, allow_pickle=False)
