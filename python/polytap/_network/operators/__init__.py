"""Each function here takes a Graph and the arguments of an ATen operation, with values for tensors,
and adds the nodes that compute the same. It raises Refusal unless it knows the meaning exactly.

Graph.result is the operation's fake result. The caller casts what is returned to that one's type.
"""

from . import attention, gradients, layers, norms, pointwise, views, windows  # noqa: F401
from .table import TRANSLATORS

__all__ = ["TRANSLATORS"]
