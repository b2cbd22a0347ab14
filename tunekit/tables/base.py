"""The interface of a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, TypedDict, Unpack

from tunekit.errors import TableError
from tunekit.records import Config, Entry, Subject, Trial, Winner


class Where(TypedDict, total=False):
    """Fields of `Subject` that a table can select by."""

    id: str
    launch: str
    code: str
    label: str
    kernel: str


class Batch(NamedTuple):
    """The arguments of one `store`."""

    subject: Subject
    trials: Sequence[Trial] = ()
    winner: Winner | None = None


class Table(ABC):
    """Stores trials and winners. Any thread may call it, and other processes may share its file.

    A kind that is found by name is constructed with the path of its file.
    """

    winners_only: ClassVar[bool] = False
    """True for a kind that keeps no trials, and finds a winner only by its subject's `label`."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Whether this file, which is not empty, holds a table of this kind, so that it can open under any name."""
        return False

    @classmethod
    def for_reading(cls, path: Path) -> Self:
        """The table in a file that is only to be read. A kind overrides this if reading would leave any trace."""
        return cls(path)  # type: ignore[call-arg]

    @abstractmethod
    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        """Keep these before returning. A trial replaces one of the same configuration; a winner, the last one."""

    @abstractmethod
    def trials(self, subject: Subject) -> list[Trial]:
        """The subject's trials, one per configuration, in the order in which they were first stored."""

    @abstractmethod
    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        """The subjects whose fields equal all those given, oldest first."""

    def trial(self, subject: Subject, config: Config) -> Trial | None:
        """The subject's trial of this configuration. A kind overrides this where it need not read the others."""
        return next((trial for trial in self.trials(subject) if trial.config == config), None)

    def obstacle(self, label: str, config: Config) -> str | None:
        """Why a kind that keeps winners only could not hold this one, if it could not. A merge then leaves it out."""
        return None

    def store_all(self, batches: Iterable[Batch]) -> None:
        """`store` each. A kind overrides this where one large write is quicker than many small ones."""
        for batch in batches:
            self.store(*batch)

    def remove(self, subjects: Iterable[Subject]) -> None:
        """Delete these with their trials and winners, all or none. Only `table prune` and `remove` need this."""
        raise TableError(f"nothing can be removed from a table of this kind ({type(self).__name__})")

    def close(self) -> None:  # noqa: B027 - optional
        """Release the file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
