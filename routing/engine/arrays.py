"""Names for the array types that the engine passes around.

Give the parts of a long expression names and these types: mypy can take a minute over one line of nested NumPy calls.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
AnyFloats = NDArray[np.floating[Any]]  # Large arrays may have single precision.
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Index = slice | Ints | Bools
