"""The registry of back ends. Add a new one to `AnyBackEnd`."""

from typing import get_args

from snrplda.backend.cosine import Cosine
from snrplda.backend.interface import BackEnd
from snrplda.backend.plda import Plda

AnyBackEnd = Plda | Cosine

BACK_ENDS: dict[str, type[BackEnd]] = {back_end_class.STEP: back_end_class for back_end_class in get_args(AnyBackEnd)}
