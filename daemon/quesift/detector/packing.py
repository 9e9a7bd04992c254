"""A model's arrays in one block of memory, so that compiled code needs only its address.

A live record finds its model in no cache. A list of models would also have it fetch a header and
a reference count for each of the arrays, from all over the heap.
"""

from collections.abc import Callable
from typing import Any, NoReturn, cast

import numpy as np
from numba.extending import intrinsic

from quesift.detector.model import Model

_CACHE_LINE = 64


class Packing:
    """Makes copies of a blank model that all lie alike in their blocks."""

    def __init__(self, blank: Model) -> None:
        self._blank, self._starts, self._size = blank, [0] * len(blank), 0
        # Every row reads the small arrays, so they lie together.
        for index in sorted(range(len(blank)), key=lambda index: blank[index].nbytes):
            self._starts[index] = self._size
            self._size += blank[index].nbytes + -blank[index].nbytes % _CACHE_LINE
        # Zeros take no memory until they are written to.
        self._preset = [index for index, array in enumerate(blank) if array.view(np.uint8).any()]
        self.pattern = self._blank = self.new()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a copy of a model would keep the address of the original")

    def new(self) -> Model:
        block = np.zeros(self._size + _CACHE_LINE, np.uint8)
        first = -block.ctypes.data % _CACHE_LINE
        model = Model._make(
            np.ndarray(blank.shape, blank.dtype, block, first + start)
            for blank, start in zip(self._blank, self._starts, strict=True)
        )
        for index in self._preset:
            model[index][...] = self._blank[index]
        return model


def address(model: Model) -> int:
    return int(model[0].ctypes.data)


def _model_at(_: Any, pattern: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        model, wanted = arguments
        arrays = [
            context.make_array(kind)(context, builder, builder.extract_value(model, index))
            for index, kind in enumerate(pattern)
        ]
        starts = [builder.ptrtoint(array.data, wanted.type) for array in arrays]
        distance = builder.sub(wanted, starts[0])
        for index, array in enumerate(arrays):
            array.data = builder.inttoptr(builder.add(starts[index], distance), array.data.type)
            array.meminfo = array.meminfo.type(None)  # So that no references are counted.
            model = builder.insert_value(model, array._getvalue(), index)
        return model

    return pattern(pattern, address), build


model_at = cast(Callable[[Model, int], Model], intrinsic(_model_at))
"""In compiled code: the model at an `address`, given the pattern of the Packing that made it."""
