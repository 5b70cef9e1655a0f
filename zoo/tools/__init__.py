"""Methods that work on any model that suits them, and on your own links."""

from zoo.tools.attribution import attribute

__all__ = ["attribute"]
