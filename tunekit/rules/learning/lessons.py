"""Turns a table's trials into rules, and says how well they do on shapes that they were not shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError, suggest
from tunekit.problem.expressions import Expression
from tunekit.problem.objective import Goal
from tunekit.records import TIME, Config, Subject
from tunekit.rules import mlgo
from tunekit.rules.learning.losses import Losses, TunedShape, labels_of, losses_of, read_families
from tunekit.rules.learning.tree import Node, features_of, fit
from tunekit.rules.rules import Case, Rule, scope_of
from tunekit.tables import TableSpec, borrowed
from tunekit.tables.goals import goals_won, named
from tunekit.targets import target_of

MAX_LEAVES = 12
MIN_SHAPES = 3
FOLDS = 10


@dataclass(frozen=True)
class Lesson:
    """One tree. Its figures are cross-validated: geometric means of a shape's time over its best trial's."""

    subject: Subject
    """One of the shapes that it serves."""
    tree: Case
    shapes: int
    leaves: int
    slowdown: float
    worst: float
    single: float
    """`slowdown` for the best single configuration."""
    measured: float
    """The share of those choices that the table has timed. The others count as the nearest that it has."""

    @property
    def rule(self) -> Rule:
        subject = self.subject
        when = " and ".join(f"{name} == {value!r}" for name, value in labels_of(subject).items())
        leaves = tuple(_listed(self.tree, ()))
        cases = (Case(when, cases=leaves),) if when else leaves
        operations, name = (subject.operation,) * bool(subject.operation), f"learned from {self.shapes} shapes"
        name += f" for {named(subject.objective)}" * bool(subject.objective)
        return Rule(cases, operations, (subject.kernel,), (subject.device.name,), learned=True, name=name)

    @property
    def figures(self) -> dict[str, object]:
        """Plain data, ready for JSON."""
        names = ("shapes", "leaves", "slowdown", "worst", "single", "measured")
        keys = {"kernel": self.subject.kernel, "device": self.subject.device.name, "labels": labels_of(self.subject)}
        return keys | {"objective": self.subject.objective or TIME} | {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        subject, labels = self.subject, "".join(f", {n}={v}" for n, v in labels_of(self.subject).items())
        labels += f", for {named(subject.objective)}" * bool(subject.objective)
        return (
            f"{subject.operation or subject.kernel} on {subject.device.name}{labels}: "
            f"{self.leaves} leaves from {self.shapes} shapes\n"
            f"  On shapes left out, it loses {self.slowdown - 1:.1%} to each one's best trial "
            f"({self.worst - 1:.0%} at worst). The best single configuration loses {self.single - 1:.1%}.\n"
            f"  {self.measured:.0%} of its choices were timed at that shape; the rest count as the nearest that was."
        )


def learn(
    table: TableSpec,
    kernel: str | None = None,
    *,
    max_leaves: int = MAX_LEAVES,
    for_mlgo: bool = False,
    objective: str | Sequence[str] | None = None,
    limits: str | Sequence[str] | None = None,
    cold_cache: bool = False,
) -> list[Lesson]:
    """A tree for each kernel, device and dtype of which the table holds several shapes.

    Args:
        kernel: Only this kernel or operation.
        for_mlgo: Use only the GEMMs and the features that an MLGO file can express.
        objective, limits, cold_cache: Learn from the searches that were made with these. By default, those for time.
    """
    goal = str(Goal.of(objective, limits, cold_cache))
    if not isinstance(max_leaves, int) or not 1 <= max_leaves <= mlgo.MAX_DEPTH:
        raise InputError(f"a tree can have 1 to {mlgo.MAX_DEPTH} leaves, not {max_leaves!r}")
    with borrowed(table) as opened:
        held = goals_won(entries := opened.entries())
        names = {name for entry in entries for name in (entry.subject.kernel, entry.subject.operation) if name}
        if kernel is not None and kernel not in names:
            raise InputError(f"the table has no kernel or operation {kernel!r}; {suggest(kernel, names)}")
        families = read_families(opened, kernel, partial(_usable, for_mlgo), goal)
        lessons = [_lesson(f, max_leaves, for_mlgo) for f in families if len(set(_keys(f))) >= MIN_SHAPES]
    if not lessons:
        what = "GEMM in Arm's kinds" if for_mlgo else "kernel"
        sought = f" for {named(goal)}" * bool(goal or any(held))
        raise InputError(
            f"no {what} has trials{sought} at {MIN_SHAPES} or more shapes on one device; tune more shapes first"
        )
    return lessons


def as_mlgo(lessons: Sequence[Lesson]) -> str:
    """A file holds one tree per GPU and dtype. Arm's library asks it about constant right-hand sides, so those win."""
    trees = {}
    for lesson in sorted(lessons, key=lambda each: (bool(each.subject.sizes.get("rhs_constant")), each.shapes)):
        device, dtype = lesson.subject.device, str(lesson.subject.sizes.get("dtype"))
        trees[target_of(device).model, dtype] = mlgo.GemmTree(device, dtype, lesson.tree)
    return mlgo.format_mlgo(list(trees.values()))


class _Trainer:
    def __init__(self, shapes: Sequence[TunedShape], losses: Losses, max_leaves: int, for_mlgo: bool) -> None:
        self._losses, self._max_leaves, self._for_mlgo = losses, max_leaves, for_mlgo
        self.rows = [_quantities(shape.subject) for shape in shapes]

    def fit(self, shown: NDArray[np.bool_]) -> Node:
        """The other shapes lend neither their times nor their leaders."""
        sizes = {name: np.array([row[name] for row in self.rows])[shown] for name in self.rows[0]}
        features = features_of(sizes)
        if self._for_mlgo:
            features = [text for text in mlgo.FEATURES.values() if Expression(text).names <= sizes.keys()]
        return fit(sizes, features, self._losses.lost[shown], self._losses.choices(shown), self._max_leaves)


def _lesson(shapes: Sequence[TunedShape], max_leaves: int, for_mlgo: bool) -> Lesson:
    losses, keys = losses_of(shapes), _keys(shapes)
    trainer, count = _Trainer(shapes, losses, max_leaves, for_mlgo), len(set(keys))
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    folds = np.array([ranks[key] % FOLDS for key in keys])  # Equal shapes stay together.
    chosen, single = np.zeros((2, len(shapes)), np.intp)
    for fold in np.unique(folds):
        root = trainer.fit(folds != fold)
        for row in np.flatnonzero(folds == fold):
            chosen[row], single[row] = root.choose(trainer.rows[row]), losses.best_single(folds != fold)
    rows, root = np.arange(len(shapes)), trainer.fit(folds >= 0)
    lost = losses.lost[rows, chosen]
    mean, worst, alone = np.exp([lost.mean(), lost.max(), losses.lost[rows, single].mean()]).tolist()
    measured = float(losses.measured[rows, chosen].mean())
    return Lesson(shapes[0].subject, _case(root, losses.configs), count, root.leaves, mean, worst, alone, measured)


def _case(node: Node, configs: Sequence[Config], when: str = "") -> Case:
    if not node.children:
        config = configs[node.choice]
        return Case(when, config.params, config.local_size or (None if config.params else ()))
    test = f"{node.feature} <= {np.format_float_positional(node.limit, trim='-')}"
    return Case(when, cases=(_case(node.children[0], configs, test), _case(node.children[1], configs)))


def _listed(case: Case, tests: tuple[str, ...]) -> Iterator[Case]:
    """The leaves in order, which reads better than nesting. The first that matches is the one that the tree reaches."""
    tests += (case.when,) * bool(case.when)
    for inner in case.cases:
        yield from _listed(inner, tests)
    if not case.cases:
        yield replace(case, when=" and ".join(tests))


def _usable(for_mlgo: bool, subject: Subject, config: Config) -> bool:
    return not for_mlgo or (subject.operation == "gemm" and mlgo.expressible(config.params))


def _quantities(subject: Subject) -> dict[str, float]:
    """The problem's named sizes, or else its global size."""
    labels = labels_of(subject)
    sizes = subject.sizes if len(subject.sizes) > len(labels) else scope_of(subject)
    return {name: float(value) for name, value in sizes.items() if name not in labels}


def _keys(shapes: Sequence[TunedShape]) -> list[tuple[float, ...]]:
    return [tuple(value for _, value in sorted(_quantities(shape.subject).items())) for shape in shapes]
