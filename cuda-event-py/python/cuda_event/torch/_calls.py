"""A hooked module, one call of it, and the forward pass that the call is in."""

from dataclasses import dataclass, field

from ._scopes import OpenScope, Waypoints


@dataclass(frozen=True, eq=False)
class Part:
    """A module that has our hooks."""

    path: str
    """It is empty for the model itself."""
    device: int
    is_block: bool
    """Whether it has spans of its own. The others only begin and end passes."""

    def name(self, phase: str) -> str:
        return f"{phase}/{self.path}"

    def contains(self, other: "Part") -> bool:
        return other.path.startswith(f"{self.path}.")


@dataclass(eq=False, slots=True)
class ForwardPass:
    phase: str
    scope: OpenScope | None
    """`None` for a recomputation, which is part of a backward pass."""
    waypoints: Waypoints | None
    """Its stream's, if its blocks are not timed."""
    has_had_block: bool = False
    expected: "dict[Call, str]" = field(default_factory=dict)
    """The calls that have yet to get a backward span, each with the reason if it never does."""


@dataclass(eq=False, slots=True)
class Call:
    part: Part
    forward: ForwardPass
    first_node: int
    """The autograd nodes that it makes have this number and those after it."""
    has_input_nodes: bool = False
    scope: OpenScope | None = None
    waypoints: Waypoints | None = None
    """They stand in for the scope of a block that is not timed."""
