"""Several models that act as one."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..core.system import AbstractSystem, State
from ..core.trees import alike, cast, member_of, replace, stacked
from ..core.unroll import warm


class Ensemble(AbstractSystem):
    """Members that each follow their own forecast, and whose mean is `y`.

    Members of one shape are stacked, and run as one `vmap`. Each one's memory is kept with its
    offset from the mean, which an observation removes.
    """

    stacks: tuple[AbstractSystem, ...]
    shapes: tuple[tuple[int, int, int], ...] = eqx.field(static=True)
    """For each stack: the number of members, their context, and their lags."""
    ahead: int = eqx.field(static=True)

    def __init__(self, members: Sequence[AbstractSystem]) -> None:
        groups = [[members[i] for i in group] for group in alike(members)]
        self.stacks = tuple(cast(stacked(group), members[0].initial.y.dtype) for group in groups)
        self.shapes = tuple((len(group), group[0].context, group[0].lags) for group in groups)
        self.ahead = members[0].block

    @property
    def members(self) -> list[AbstractSystem]:
        pairs = zip(self.stacks, self.shapes, strict=True)
        return [member_of(stack, i) for stack, shape in pairs for i in range(shape[0])]

    @property
    def window(self) -> int:
        return max(shape[1] for shape in self.shapes)

    @property
    def block(self) -> int:
        return self.ahead

    @property
    def initial(self) -> State:
        return self._merged(lambda member: member.initial)

    def given(self, inputs: Float[Array, "block inputs"]) -> Self:
        told = eqx.filter_vmap(lambda member: member.given(inputs))
        return replace(self, stacks=tuple(map(told, self.stacks)))

    def start(self, rows: Float[Array, "window channels"]) -> State:
        return self._merged(lambda member: warm(member, rows[-member.context :]))

    def step(self, state: State) -> State:
        def step(member: AbstractSystem, own: State) -> State:
            return member.step(own._replace(y=state.y + own.y))

        return self._merged(step, state.memory)

    def observe(self, state: State, target: Array, forcing: Array) -> State:
        memory = tuple(own._replace(y=(1 - forcing[None]) * own.y) for own in state.memory)
        return super().observe(state._replace(memory=memory), target, forcing)

    def spread(self, state: State) -> Float[Array, "*block channels"]:
        return jnp.concatenate([own.y for own in state.memory]).std(axis=0)

    def _merged(self, function: Callable[..., State], *arguments: Any) -> State:
        states = [
            eqx.filter_vmap(function)(*parts) for parts in zip(self.stacks, *arguments, strict=True)
        ]
        mean = jnp.concatenate([state.y for state in states]).mean(axis=0)
        return State(mean, tuple(state._replace(y=state.y - mean[None]) for state in states))
