"""The contract of a table that stores trials and winners, as tests."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, ClassVar

import pytest

from tunekit.formats.acl import row_of
from tunekit.records import Config, DeviceInfo, Entry, Size, Status, Subject, Trial, Value, Winner
from tunekit.tables.base import Batch, Table, Where

_needs_trials = pytest.mark.usefixtures("with_trials")


def sample_subject(name: str = "a", **fields: Any) -> Subject:
    """A subject whose keys all follow from `name`."""
    device = DeviceInfo("Mali-G76", vendor="ARM", driver="r32", compute_units=10, max_work_item_sizes=(384, 384, 64))
    keys = {key: f"{key}_{name}" for key in Where.__annotations__}
    given: dict[str, Any] = {**keys, "device": device, "global_size": (64, 32), "sizes": {"n": 64}, **fields}
    return Subject(**given)


def sample_trial(extent: int, time_ms: float = 1.0, **params: Value) -> Trial:
    """A working trial with the local size `(extent, 1)`."""
    return Trial(Config(params, (extent, 1)), Status.ok, (time_ms,))


def _local_sizes(entries: Iterable[Entry]) -> list[tuple[str, Size | None]]:
    """Each winner's label and local size, in three extents, as a table that keeps winners only may pad them."""
    return [(entry.subject.label, row_of(entry.winner).local_size) for entry in entries if entry.winner]


class TableContract:
    """Subclass it under a name that starts with `Test`, and supply the fixture `reopen`.

    The tests that need trials are skipped for a table that keeps winners only.
    """

    keeps_verdicts: ClassVar[bool] = False
    """Set it to require `Trial.reference`, `Trial.max_error` and `Winner.failed_baseline`. A table may drop them, at
    the cost of repeated checks."""
    keeps_objectives: ClassVar[bool] = False
    """Set it to require `Subject.objective`. A table that drops it serves searches for time, and refuses the others.
    One that keeps it must keep the trials' readings and scores too."""

    @pytest.fixture
    def reopen(self) -> Callable[[], Table]:
        """A function that opens a table, on the same store each time. The store starts empty."""
        raise NotImplementedError("supply a fixture named reopen")

    @pytest.fixture
    def table(self, reopen: Callable[[], Table]) -> Iterator[Table]:
        with reopen() as opened:
            yield opened

    @pytest.fixture
    def with_trials(self, reopen: Callable[[], Table]) -> None:
        with reopen() as opened:
            if opened.winners_only:
                pytest.skip("this table keeps winners only")

    def test_starts_empty(self, table: Table) -> None:
        assert (table.entries(), table.entries(id="x"), table.trials(sample_subject())) == ([], [], [])

    def test_a_winner_outlasts_closing_and_is_found_by_its_label(self, reopen: Callable[[], Table]) -> None:
        with reopen() as table:
            for extent, name in enumerate(("a", "A", "ab"), 2):
                table.store(sample_subject(name), [sample_trial(extent)], Winner(sample_trial(extent)))
        with reopen() as table:
            assert _local_sizes(table.entries(label="label_a")) == [("label_a", (2, 1, 1))]
            assert [entry.subject.label for entry in table.entries()] == ["label_a", "label_A", "label_ab"]
            assert table.trials(sample_subject()) == ([] if table.winners_only else [sample_trial(2)])
            assert table.trial(sample_subject(), sample_trial(3).config) is None

    def test_an_open_table_sees_the_latest_winner(self, table: Table, reopen: Callable[[], Table]) -> None:
        for extent in (2, 4):
            with reopen() as other:
                other.store(sample_subject(), winner=Winner(sample_trial(extent)))
                other.store(sample_subject(), [sample_trial(8)])
                assert _local_sizes(table.entries()) == [("label_a", (extent, 1, 1))]

    def test_threads_lose_no_winner(self, table: Table) -> None:
        subjects = [sample_subject(str(number)) for number in range(16)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda subject: table.store(subject, winner=Winner(sample_trial(2))), subjects))
        assert set(_local_sizes(table.entries())) == {(subject.label, (2, 1, 1)) for subject in subjects}

    @_needs_trials
    def test_a_removed_subject_leaves_nothing_behind(self, table: Table, reopen: Callable[[], Table]) -> None:
        if type(table).remove is Table.remove:
            pytest.skip("this table cannot be pruned")
        kept, gone = sample_subject("a"), sample_subject("b")
        for subject in (kept, gone):
            table.store(subject, [sample_trial(2)], Winner(sample_trial(2)))
        with reopen() as other:
            other.remove([gone, sample_subject("never stored")])
        assert ([entry.subject for entry in table.entries()], table.entries(code=gone.code)) == ([kept], [])
        table.store(gone, [sample_trial(4)])
        assert [entry.winner for entry in table.entries()] == [Winner(sample_trial(2)), None]
        assert (table.trials(kept), table.trials(gone)) == ([sample_trial(2)], [sample_trial(4)])

    @_needs_trials
    def test_finds_one_trial(self, table: Table) -> None:
        subject, latest = sample_subject(), sample_trial(8, 5.0, B=2, A=1)
        table.store(subject, [sample_trial(8, A=1, B=2), sample_trial(8, A=1, B=21), sample_trial(4, A=1, B=2)])
        table.store(subject, [latest, sample_trial(8, A=1, B=2, C=3)])
        assert table.trial(subject, sample_trial(8, A=1, B=2).config) == latest
        assert table.trial(subject, sample_trial(8, A=1).config) is None
        assert table.trial(sample_subject("b"), latest.config) is None

    @_needs_trials
    def test_verdicts_outlast_closing(self, reopen: Callable[[], Table]) -> None:
        subject, best = (
            sample_subject(),
            replace(sample_trial(2), reference="abc", max_error=1e-7, source_digest="d", bit_exact=True),
        )
        wrong = Trial(Config(), Status.wrong, reference="abc", max_error=0.5)
        stored = (
            [wrong, best],
            [Entry(subject, Winner(best, best, failed_baseline=wrong, proven=True, worth={"unroll": 1.5}))],
        )
        with reopen() as table:
            table.store(subject, stored[0], stored[1][0].winner)
        with reopen() as table:
            found = table.trials(subject), table.entries()
        if found != stored and not self.keeps_verdicts:
            pytest.skip("this table drops references, largest errors or failed baselines, so checks will be repeated")
        assert found == stored

    @_needs_trials
    def test_the_winners_of_two_objectives_stay_apart(self, reopen: Callable[[], Table]) -> None:
        fastest = Entry(sample_subject(), Winner(sample_trial(2)))
        subject = replace(fastest.subject, id="id_for_energy", objective="energy; time; if time<9")
        best = replace(sample_trial(4), observed={"energy": (2.5, 3.5)}, scores=(2.5, 3.5), values=(3.0, 1.0))
        trials = [best, replace(sample_trial(8), scores=()), replace(sample_trial(16), meets_limits=False)]
        winner = Winner(best, front=(best,))
        with reopen() as table:
            table.store(fastest.subject, winner=fastest.winner)
            table.store(subject, trials, winner)
        with reopen() as table:
            entries = table.entries(launch=subject.launch)
            if not (self.keeps_objectives or any(entry.subject.objective for entry in entries)):
                pytest.skip("this table drops objectives, so it serves only searches for time")
            assert (entries, table.trials(subject)) == ([fastest, Entry(subject, winner)], trials)

    @_needs_trials
    def test_every_field_outlasts_closing(self, reopen: Callable[[], Table]) -> None:
        subject = sample_subject(label='naïve "5th Gen";\n', operation="gemm")
        failed = Trial(Config(), Status.build_failed, (), "line 1:\n\t'é\u2028' \\", 0.25, 1.5, "random", "stamp")
        timed = Trial(Config({"T": "float4"}, (4, 2, 1)), Status.ok, (0.1, 1e-7, 1 / 3))
        winner = Winner(timed, sample_trial(1), (timed, sample_trial(2)), padded=True, wbsm=-2)
        with reopen() as table:
            table.store(subject, [failed, timed], winner)
        with reopen() as table:
            assert table.trials(subject) == [failed, timed]
            assert table.entries() == [Entry(subject, winner)]

    @_needs_trials
    def test_values_keep_their_types_and_order(self, table: Table) -> None:
        values: dict[str, Value] = {"z": True, "y": 1, "x": 1.0, "w": "1", "v": 2**62 + 1, "u": 0.1 + 0.2, "t": ""}
        subject = sample_subject(sizes=values)
        table.store(subject, [sample_trial(1, 1.0, **values)])
        assert repr(dict(table.trials(subject)[0].config.params)) == repr(values)
        assert repr(dict(table.entries()[0].subject.sizes)) == repr(values)

    @_needs_trials
    def test_a_trial_replaces_that_of_its_configuration_in_place(self, table: Table) -> None:
        subject, again = sample_subject(), sample_trial(8, 5.0, B=2, A=1)
        table.store(subject, [sample_trial(8, A=1, B=2), sample_trial(4, A=1, B=2)])
        table.store(subject, [sample_trial(2, A=1, B=2), again])
        assert table.trials(subject) == [again, sample_trial(4, A=1, B=2), sample_trial(2, A=1, B=2)]

    @_needs_trials
    def test_reused_is_not_stored(self, table: Table) -> None:
        subject, reused = sample_subject(), replace(sample_trial(1), reused=True)
        table.store(subject, [reused], Winner(reused))
        assert table.trials(subject) == [sample_trial(1)]
        assert table.entries()[0].winner == Winner(sample_trial(1))

    @_needs_trials
    def test_only_a_winner_finishes_a_search_and_only_another_replaces_it(self, table: Table) -> None:
        subject = sample_subject()
        table.store(subject, [sample_trial(1)])
        assert table.entries() == [Entry(subject, None)]
        table.store(subject, winner=Winner(sample_trial(1)))
        table.store(subject, [sample_trial(2)])
        assert table.entries() == [Entry(subject, Winner(sample_trial(1)))]
        table.store(subject, winner=Winner(sample_trial(2, 9.0)))
        assert table.entries() == [Entry(subject, Winner(sample_trial(2, 9.0)))]

    @_needs_trials
    def test_subjects_are_kept_apart_and_listed_oldest_first(self, table: Table) -> None:
        subjects = [sample_subject(name, kernel="shared") for name in "cab"]
        table.store_all(Batch(subject, [sample_trial(1, time)]) for time, subject in enumerate(subjects, 1))
        table.store(subjects[0], winner=Winner(sample_trial(1)))
        assert [entry.subject for entry in table.entries(kernel="shared")] == subjects
        assert [table.trials(subject) for subject in subjects] == [[sample_trial(1, time)] for time in (1, 2, 3)]

    @pytest.mark.parametrize("key", list(Where.__annotations__))
    @_needs_trials
    def test_selects_by_exact_fields(self, table: Table, key: str) -> None:
        for name in ("a", "A", "ab"):
            table.store(sample_subject(name), [sample_trial(1)])
        where: Any = {key: f"{key}_a"}
        assert table.entries(**where) == [Entry(sample_subject("a"))]
        assert table.entries(**{**where, "code" if key == "id" else "id": "other"}) == []

    @_needs_trials
    def test_a_subject_takes_its_latest_label(self, table: Table) -> None:
        table.store(sample_subject(), winner=Winner(sample_trial(1)))
        table.store(renamed := sample_subject(label="mine"), [sample_trial(2)])
        assert table.entries(label="label_a") == []
        assert table.entries(label="mine") == [Entry(renamed, Winner(sample_trial(1)))]

    @_needs_trials
    def test_an_open_table_sees_what_another_stores(self, table: Table, reopen: Callable[[], Table]) -> None:
        subject = sample_subject()
        for count in (1, 2):
            assert len(table.trials(subject)) == count - 1
            with reopen() as other:
                other.store(subject, [sample_trial(count)], Winner(sample_trial(count)))
                assert table.entries() == [Entry(subject, Winner(sample_trial(count)))]

    @_needs_trials
    def test_threads_lose_nothing(self, table: Table) -> None:
        subject, trials = sample_subject(), [sample_trial(extent) for extent in range(1, 101)]

        def work(trial: Trial) -> bool:
            table.store(subject, [trial])
            return trial in table.trials(subject)

        with ThreadPoolExecutor(16) as pool:
            assert all(pool.map(work, trials))
        assert set(table.trials(subject)) == set(trials)
