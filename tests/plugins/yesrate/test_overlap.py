"""However exports overlap, each vote counts once; and votes that are really new all count."""

import numpy as np
import pandas as pd
import pytest

from askworld import DataError, YesRateKB
from askworld.plugins.yesrate.simulation import simulate
from tests.plugins.yesrate.crowds import ballots, counted, counts, tallies, tally, texts

CROWD = simulate(150, 4, voted=0.8, mean_votes=3)
LOG = ballots(CROWD, voters=30).assign(time=lambda log: pd.date_range("2026-03-01", periods=len(log), freq="min"))
BARE = LOG[["entity", "attribute", "vote"]]


def votes(*rows, columns="vote voter"):
    return pd.DataFrame([("x", "cosy", *row) for row in rows], columns=["entity", "attribute", *columns.split()])


def exports(log, random):
    """Windows that together cover the log, each in an order of its own."""
    cuts = [0, *sorted(random.integers(len(log), size=3)), len(log)]
    for number in random.permutation(4):
        window = log[max(0, cuts[number] - random.integers(400)) : cuts[number + 1] + random.integers(400)]
        yield [window, window[::-1], window.sample(frac=1, random_state=random)][random.integers(3)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("identity", ["voter", "time", "vote_id", "ticket"])
def test_any_overlapping_exports_in_any_order_count_each_vote_once(empty, seed, identity):
    log = LOG.assign(vote_id=LOG.index, ticket=[f"t{row}" for row in LOG.index])[[*BARE, identity]]
    added = [empty.add(export).votes for export in exports(log, np.random.default_rng(seed))]
    assert tallies(empty) == counted(LOG)
    assert sum(added) == len(LOG)


@pytest.mark.parametrize("seed", range(5))
def test_with_times_the_latest_vote_counts_in_any_order(empty, seed):
    random = np.random.default_rng(seed)
    changes = LOG.sample(400, replace=True, random_state=random).assign(
        vote=random.random(400) < 0.5, time=pd.date_range("2026-04-01", periods=400, freq="s")
    )
    log = pd.concat([LOG, changes])
    for export in exports(log, random):
        empty.add(export)
    assert tallies(empty) == counted(log.drop_duplicates(["entity", "attribute", "voter"], keep="last"))


def test_the_order_of_imports_does_not_change_the_fit(tmp_path):
    calls = []
    for seed in range(2):
        with YesRateKB(tmp_path / f"{seed}.kb", create=True) as kb:
            for export in exports(LOG, np.random.default_rng(seed)):
                kb.add(export)
            kb.add(entities=texts(CROWD))
            kb.fit()
            calls.append({call.entity: call.yes_rate for call in kb.query("a1", verdict="all")})
    assert list(calls[0]) and calls[0] == pytest.approx(calls[1], abs=1e-3)


def test_without_times_a_vote_that_is_new_is_the_latest(empty):
    empty.add(monday := votes(("yes", "ann")))
    assert empty.add(votes(("no", "ann"), ("yes", "ann"))).superseded == 1
    empty.add(monday)
    assert tally(empty, "x", "cosy") == (0, 1)
    empty.add(monday, again=True)
    assert tally(empty, "x", "cosy") == (1, 0)


def test_a_change_that_no_time_orders_is_reported_and_a_time_corrects_it(empty, caplog):
    assert empty.add(votes(("no", "ann"), ("yes", "ann"), ("yes", "bob"), ("yes", "bob"))).unordered == 1
    assert "no time says which came last" in caplog.text
    assert tally(empty, "x", "cosy") == (2, 0)
    empty.add(votes(("no", "ann", 2), ("yes", "ann", 1), columns="vote voter time"))
    assert tally(empty, "x", "cosy") == (1, 1)


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("2026-03-01T09:00:00Z", "2026-03-01 10:00:00+02:00"),
        ("2026-03-02", "2026-03-01 23:59:59.5 UTC"),
        ("Sun Mar 01 02:00:00 PST 2026", "Sun Mar 01 09:00:00 GMT 2026"),
        ("1772355601", "1772355600000"),
        ("2026/03/10 08:00", "2026/03/09"),
        ("10", "9"),
        ("2026-03-01", ""),
    ],
)
def test_forms_of_time(empty, later, earlier):
    empty.add(votes(("no", "ann", later), ("yes", "ann", earlier), columns="vote voter SubmitTime"))
    assert tally(empty, "x", "cosy") == (0, 1)


def test_a_date_and_a_time_in_two_columns(empty):
    empty.add(
        votes((0, "ann", "2026-03-01", "10:00"), (1, "ann", "2026-03-01", "09:00"), columns="vote voter date time")
    )
    assert tally(empty, "x", "cosy") == (0, 1)


@pytest.mark.parametrize("time", ["02/03/2026", "Sun, 01 Mar 2026 09:00 PM"])
def test_an_unreadable_time_is_refused_only_where_it_decides(empty, caplog, time):
    table = votes(("no", "ann", time), ("yes", "ann", time), columns="vote voter date")
    with pytest.raises(DataError, match=f"row 1: date is '{time}'"):
        empty.add(table)
    assert (empty.add(table[:1]).votes, caplog.text) == (1, "")
    empty.add(table[1:])
    assert "were taken to be later" in caplog.text


def test_words_for_a_missing_voter_name_nobody(empty):
    empty.add(votes(*[(1, word) for word in ("NULL", "anonymous", "N/A", "") * 2]))
    assert (tally(empty, "x", "cosy"), empty.voters()) == ((8, 0), [])


def test_a_voter_counts_once_however_the_votes_come(empty):
    empty.add(votes(*[("yes", "7")] * 8, ("yes", " 7\u200b"), ("yes", "7.0")))
    empty.add(votes((8, 0, "7"), columns="yes no worker_id"))
    empty.vote("x", "cosy", True, voter="7")
    assert tally(empty, "x", "cosy") == (1, 0)
    empty.add(votes(("yes", "7", "2999-01-01"), columns="vote voter time"))
    empty.vote("x", "cosy", None, voter="7")
    assert tally(empty, "x", "cosy") == (0, 0)
    with pytest.raises(DataError, match="row 1: one voter has both yes and no"):
        empty.add(votes((3, 2, "team"), columns="yes no annotator"))


@pytest.mark.parametrize("heading", ["voter", "Worker", "worker_id", "WorkerId", "annotator", "ASSIGNMENT:worker_id"])
def test_the_usual_headings_name_the_voter(empty, heading):
    assert empty.add(votes((1, "ann"), (1, "ann"), columns=f"vote {heading}")).voter_column == heading
    assert tally(empty, "x", "cosy") == (1, 0)


def test_naming_the_voters_column_later_gives_the_votes_their_voters(empty):
    table = LOG.drop(columns="time").rename(columns={"voter": "who"})
    empty.add(table)
    with pytest.raises(DataError, match="did you mean 'who'"):
        empty.add(table, voter_column="whom")
    assert empty.add(table, voter_column="Who").votes == 0
    empty.remove_voter("3")
    assert tallies(empty) == counted(LOG[LOG.voter != 3])


def test_crowd_kits_tables(empty):
    table = pd.DataFrame({"task": ["t1", "t1", "t2"], "worker": ["a", "b", "a"], "label": [1, 0, 1]})
    empty.add(table)
    empty.add(table, attribute="relevant")
    assert tally(empty, "t1", "label") == tally(empty, "t1", "relevant") == (1, 1)
    with pytest.raises(DataError, match="row 1: label is 'cat'"):
        empty.add(table.assign(label="cat"))
    with pytest.raises(DataError, match="has a column attribute"):
        empty.add(BARE, attribute="relevant")


def test_rows_with_a_blank_voter_are_part_of_the_overlap(empty):
    log = LOG.drop(columns="time").assign(voter=LOG.voter.mask(LOG.voter < 3))
    for export in log[:900][::-1], log[::-1]:
        empty.add(export)
    assert tallies(empty) == counted(LOG)


def test_an_id_names_one_vote(empty):
    empty.add(votes((1, "a"), (1, "b"), (0, "c"), columns="vote vote_id"))
    empty.add(votes((1, "d", "today"), (0, "a", "today"), (1, "b", "today"), columns="vote vote_id exported"))
    assert tally(empty, "x", "cosy") == (2, 2)
    pasted = BARE.assign(id=BARE.index)
    assert empty.add(pd.concat([pasted, pasted[:1000]])).votes == len(BARE)


def test_ids_that_come_back_with_many_other_votes_are_asked_about(empty):
    tasks = BARE.drop_duplicates(["entity", "attribute"]).assign(id=lambda table: table.index)
    second = tasks.assign(vote=tasks.vote ^ (tasks.id % 5 == 0))
    empty.add(tasks)
    with pytest.raises(DataError, match="seems to overlap"):
        empty.add(second)
    empty.add(second, again=True)
    assert tallies(empty) == counted(pd.concat([tasks, second]))


def summed(table):
    return counts(*((*pair, yes, no) for pair, (yes, no) in counted(table).items()))


def numbered(table, heading):
    return table.assign(**{heading: range(len(table))})


UNTOLD = {
    "grown at the top": (BARE[:1200][::-1], BARE[::-1]),
    "shuffled": (BARE[:700], BARE.sample(frac=1, random_state=0)),
    "an older export": (BARE, BARE[:700]),
    "a short table": (BARE[:5][::-1], BARE[:8][::-1]),
    "sums that grew": (summed(BARE[:1200]), summed(BARE)),
    "row numbers as ids": (numbered(BARE[:1200][::-1], "id"), numbered(BARE[::-1], "id")),
    "row numbers and times": tuple(numbered(part.drop(columns="voter")[::-1], "n") for part in (LOG[:1200], LOG)),
    "a stamp of the export": (BARE[:1200].assign(date="2026-03-02"), BARE.assign(date="2026-03-03")),
    "now with voters": (BARE[:1200], LOG),
    "now without voters": (LOG[:1200], BARE),
    "now with ids": (BARE[:1200], numbered(BARE, "id")),
}


@pytest.mark.parametrize("case", UNTOLD)
def test_a_likely_overlap_that_cannot_be_told_is_asked_about(empty, case):
    first, second = UNTOLD[case]
    empty.add(first)
    before = tallies(empty), empty.imports()
    with pytest.raises(DataError, match=r"seems to overlap.*--overlap.*--again"):
        empty.add(second)
    assert (tallies(empty), empty.imports()) == before
    empty.add(second, overlap=True)
    assert tallies(empty) == counted(BARE[:8] if case == "a short table" else BARE)


def test_the_whole_log_after_its_daily_parts_is_asked_about(empty):
    for part in BARE[:700], BARE[700:1200]:
        empty.add(part)
    with pytest.raises(DataError, match="seems to overlap"):
        empty.add(BARE)
    assert empty.add(BARE, overlap=True).votes == len(BARE) - 1200


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("shared", [25, 500])
def test_windows_that_share_rows_are_asked_about(empty, step, shared):
    empty.add(BARE[:800][::step])
    with pytest.raises(DataError, match="seems to overlap"):
        empty.add(BARE[800 - shared :][::step])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "saved",
    [
        lambda table: table,
        summed,
        lambda table: table.assign(source="web"),
        lambda table: table.assign(url=table.entity + table.attribute),
        lambda table: numbered(table, "id"),
    ],
)
def test_batches_of_new_votes_all_count_and_nothing_is_asked(empty, seed, saved):
    shuffled = BARE.sample(frac=1, random_state=seed)
    for batch in shuffled[:600], shuffled[600:1200], shuffled[1200:1230], shuffled[1230:]:
        empty.add(saved(batch))
    assert tallies(empty) == counted(BARE)


def test_a_second_round_on_the_same_tasks_counts(empty):
    tasks = BARE.drop_duplicates(["entity", "attribute"], ignore_index=True)
    tasks = tasks.assign(url=tasks.entity + tasks.attribute)
    rounds = tasks, tasks.assign(vote=tasks.vote ^ (tasks.index % 10 == 0) & (tasks.index > 50))
    for each in rounds:
        empty.add(each)
    assert tallies(empty) == counted(pd.concat(rounds))


@pytest.mark.parametrize("identity", ["voter", "time", "vote_id"])
def test_the_very_same_answers_count_if_a_voter_time_or_id_says_that_they_are_new(empty, identity):
    for offset in 1, 10_000:
        empty.add(BARE.assign(**{identity: BARE.index + offset}))
    assert tallies(empty) == counted(pd.concat([BARE, BARE]))
