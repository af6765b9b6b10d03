"""The registry of stream types. A new type joins the union AnyStream."""

from typing import get_args

from snrplda.errors import InputError
from snrplda.runtime.conf import Conf
from snrplda.streams.external import ExternalStream
from snrplda.streams.interface import Stream
from snrplda.streams.ivectors import IvectorStream
from snrplda.streams.network import NetworkStream

AnyStream = IvectorStream | NetworkStream | ExternalStream


def get_stream_class(conf: Conf, name: str) -> type[Stream]:
    """Return the stream type whose [STEP:`name`] section the conf has; IvectorStream if it has none."""
    matches = [
        stream_class
        for stream_class in get_args(AnyStream)
        if stream_class is not IvectorStream and conf.has_section(stream_class.STEP, name)
    ]
    if len(matches) > 1:
        first, second = matches[:2]
        raise InputError(f"the stream {name} has both [{first.STEP}:{name}] and [{second.STEP}:{name}]; keep one")
    return matches[0] if matches else IvectorStream
