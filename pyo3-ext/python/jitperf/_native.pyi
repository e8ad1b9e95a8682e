from collections.abc import Callable, Iterable
from typing import ClassVar, Literal, SupportsIndex, final

from _typeshed import StrPath
from typing_extensions import Buffer, TypeAlias

__version__: str

_Register: TypeAlias = str | int
_Step: TypeAlias = (
    tuple[int, Literal["push", "pop", "restore", "switch_stack"], _Register]
    | tuple[int, Literal["alloc", "free", "set_frame_pointer", "reset_stack"], int]
    | tuple[int, Literal["save", "set_frame_base", "switch_stack_stored"], _Register, int]
    | tuple[int, Literal["remember", "recall", "toggle_signing", "outermost", "switch_back"]]
)

@final
class CodeId: ...

@final
class Prologue:
    FRAME_POINTER: ClassVar[Prologue]
    LEAF: ClassVar[Prologue]

@final
class EhFrame:
    def __new__(
        cls, table: SupportsIndex | Buffer, size: int | None = None, *, address: int | None = None
    ) -> EhFrame: ...

@final
class Inline:
    def __new__(
        cls,
        name: str | bytes,
        file: StrPath,
        line: int,
        *,
        inside: Inline | None = None,
        column: int = 0,
        first_line: int = 0,
    ) -> Inline: ...

def log(
    name: str | bytes,
    code: SupportsIndex | Buffer,
    size: int | None = None,
    *,
    address: int | None = None,
    lines: Iterable[tuple[int, StrPath, int] | tuple[int, StrPath, int, Inline | None]] | None = None,
    unwind: Prologue | EhFrame | Iterable[_Step] | None = None,
    first_line: int = 0,
) -> CodeId: ...
def configure(*, unwinder: bool = False, debugger: bool = False) -> None: ...
def moved(code: CodeId, address: int) -> None: ...
def freed(code: CodeId) -> None: ...
def wants_replay() -> bool: ...
def log_object(image: bytes, locate: Callable[[str], int], rename: Callable[[str], str]) -> None: ...
def set_hook() -> None: ...
def clear_hook() -> None: ...
def resume() -> None: ...
def wants_hook() -> bool: ...
def has_foreign_hook() -> bool: ...
