"""Pickling objects that hold closures, as the call that built them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T", bound="PicklableByCall")


@dataclasses.dataclass(frozen=True)
class PicklableByCall:
    call: Callable[[], Any] | None = dataclasses.field(default=None, kw_only=True, compare=False)
    """Builds this object again. `record_call` sets it."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return super().__reduce_ex__(protocol) if self.call is None else (self.call, ())


def record_call(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a public function, so that its result can be sent to another process."""

    @functools.wraps(function)
    def build(*arguments: P.args, **keywords: P.kwargs) -> T:
        call = functools.partial(build, *arguments, **keywords)
        return dataclasses.replace(function(*arguments, **keywords), call=call)

    return build
